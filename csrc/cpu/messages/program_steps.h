// The interface of the inner loops of a message program. Each call takes one step over a block of
// entries; cpu/messages/message_program.cpp has the design.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/checked.h"
#include "core/problems/message_program.h"
#include "cpu/reduce/window.h"

namespace fastsparse::cpu {

inline constexpr int64_t kLongestBlock = 256;
// A reduction passes over a block once for each tile, of a power of two of registers.
inline constexpr int64_t kLongestTile = 8;
// A matrix product keeps this many rows of its result in registers.
inline constexpr int64_t kProductRows = 6;
inline constexpr int64_t kStagedPitch = kWindowEntries + kLookahead;

FS_INLINE constexpr int64_t staged_at(Access access) {
  return (access - kByEntry) * kStagedPitch;
}

FS_INLINE constexpr int64_t whole_lines(int64_t bytes) {
  return ceil_div(bytes, kCacheLine) * kCacheLine;
}

template <class Visitor>
void visit_program_type(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat64) return visitor.template operator()<double>();
  visitor.template operator()<float>();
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
  // The reductions of this row go to `state`, as other tasks have parts of it too.
  int64_t state_row = kNoIndex;
  std::byte* state = nullptr;
  std::byte* totals = nullptr;    // of the chunk's entries so far
  std::byte* deferred = nullptr;  // the block's values for the sums by an index
};

struct Step;
using StepFn = void (*)(const Step&, const Block&);

struct Step {
  StepFn run = nullptr;
  Place out;
  Place inputs[3];
  // A row has `runs` runs of `length` elements. Elementwise steps have one.
  int32_t length = 0;
  int32_t runs = 1;
  int32_t repeats = 1;
  int32_t input_pitch = 0;  // the elements from one run to the next
  int32_t out_pitch = 0;
  // Of a scaled product: element i of the first input meets element i >> shift of the second.
  int32_t shift = 0;
  int32_t columns = 0;    // of the matrix of a product or an outer product, which has `length` rows
  bool is_flat = false;   // it takes a block's consecutive rows in one loop, and fetches nothing
  bool is_total = false;  // a sum over all entries
  uint8_t overwritable = 0;  // it may write over so many of its first inputs
  int64_t cost = 0;          // for each entry, in additions
  int64_t state_offset = 0;  // in Block::state or Block::totals
  const Fetch* fetches = nullptr;
  int32_t num_fetches = 0;
};

// What a sum adds up: its input, the product of two, or their scaled product.
enum class Term : uint8_t { kValue, kProduct, kScaled };

struct ElementwiseSteps {
  StepFn scale;
  StepFn by_opcode[kNumOpcodes];
};

struct MoveSteps {
  StepFn load[5];  // by DType, as is the next
  StepFn store[4];
  StepFn stream;  // a store of whole cache lines that bypasses the caches
  StepFn defer;   // a store to Block::deferred
  StepFn copy;    // each run, `repeats` times
  StepFn spread;  // each of `runs` elements, to a run
};

struct ValueSumSteps {
  StepFn add_runs;            // `repeats` runs, to one
  StepFn add_within_runs[2];  // each run, to one element; by Term
};

struct ReductionSteps {
  StepFn sum[3];  // by Term
  StepFn min;
  StepFn max;
  StepFn scatter_add;
  void (*add_totals)(const std::byte* totals, Span elements, double* sums);
};

// program_matrices.h has the layout of the matrices.
struct ProductSteps {
  int panel_packs;
  StepFn product[2];  // the second input is the matrix; [1] adds the third to the result
  StepFn dots;        // a product with few columns, each of which is contiguous
  StepFn outer;       // adds to a matrix in Block::totals
};

// The loops of one type in one instruction set. A Term's factors are values that fill a register.
struct ProgramKernels {
  int lanes;
  const ElementwiseSteps& elementwise;
  const MoveSteps& moves;
  const ValueSumSteps& value_sums;
  const ReductionSteps& reductions;
  const ProductSteps& products;
};

}  // namespace fastsparse::cpu
