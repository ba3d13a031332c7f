// The interface of the inner loops of a message program. Each call takes one step over a block of
// entries; cpu/messages/message_program.cpp has the design.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/problems/message_program.h"
#include "cpu/reduce/window.h"

namespace fastsparse::cpu {

inline constexpr int64_t kLongestBlock = 256;
// A reduction passes over a block once for each tile, of a power of two of registers.
inline constexpr int64_t kLongestTile = 8;
inline constexpr int64_t kStagedPitch = kWindowEntries + kLookahead;

FS_INLINE constexpr int64_t staged_at(Access access) {
  return (access - kByEntry) * kStagedPitch;
}

// Where a value lies: for each entry, `offset` bytes into the row that `access` chooses. With
// kWhole that is the entry's number in its block.
struct Place {
  static constexpr int kNoSlot = -1;

  std::byte* data = nullptr;
  int64_t offset = 0;
  int64_t stride = 0;  // in bytes, and 0 where all entries share a row
  Access access = kWhole;
  int slot = kNoSlot;  // with one, it lies in the frame
};

// Cache lines that a step asks for, beside each entry, on behalf of a later one.
struct Fetch {
  static constexpr int kMostLines = 5;

  const std::byte* data = nullptr;
  int64_t stride = 0;
  int64_t ahead = 0;  // the later entry's row is at Block::staged[ahead + entry]
  int32_t num_lines = 0;
};

// The entries of a block that lie in one row, counted from the block's first.
struct Segment {
  int64_t row = 0;
  int32_t begin = 0;
  int32_t end = 0;
  bool continues = false;  // an earlier block has begun the row's results
};

struct Block {
  int64_t first_entry = 0;
  int64_t size = 0;
  // For each Access from kByEntry on, kStagedPitch rows, from the block's first entry. They are
  // checked and, except by row, go on past the block. Only a Fetch reads those by entry.
  const int64_t* staged = nullptr;
  std::byte* frame = nullptr;
  const Segment* segments = nullptr;
  int64_t num_segments = 0;
  std::byte* state = nullptr;  // if set, the reductions of the only row go here
};

struct Step;
using StepFn = void (*)(const Step&, const Block&);

struct Step {
  StepFn run = nullptr;
  Place out;
  Place inputs[3];
  // A row has `runs` runs of `length` elements. Only the steps that move data have several.
  int32_t length = 0;
  int32_t runs = 1;
  int32_t repeats = 1;
  int32_t input_pitch = 0;  // the elements from one run to the next
  int32_t out_pitch = 0;
  // Of a scaled product: element i of the first input meets element i >> shift of the second.
  int32_t shift = 0;
  bool is_flat = false;  // it takes a block's consecutive rows in one loop, and fetches nothing
  int64_t state_offset = 0;
  const Fetch* fetches = nullptr;
  int32_t num_fetches = 0;
};

// What a sum adds up: its input, the product of two, or their scaled product.
enum class Term : uint8_t { kValue, kProduct, kScaled };

// The loops of one type in one instruction set. Products are of values that fill a register.
struct ProgramKernels {
  int lanes;
  StepFn load[5];  // by DType, as is the next
  StepFn store[4];
  StepFn stream;              // a store of whole cache lines that bypasses the caches
  StepFn copy;                // each run, `repeats` times
  StepFn spread;              // each of `runs` elements, to a run
  StepFn add_runs;            // `repeats` runs, to one
  StepFn add_within_runs[2];  // each run, to one element; by Term
  StepFn scale;
  StepFn sum[3];  // by Term
  StepFn min;
  StepFn max;
  StepFn elementwise[kNumOpcodes];
};

}  // namespace fastsparse::cpu
