// A message program as the kernels of message_program.cu take it: by value, among their parameters.
#pragma once

#include "core/long_rows.h"
#include "core/problems/message_program.h"
#include "cuda/pack.cuh"

namespace fastsparse::cuda::programs {

// What fits among a kernel's parameters.
inline constexpr int kMostInstructions = 160;
inline constexpr int kMostOperands = 24;
inline constexpr int kMostResults = 12;

// A place in a frame, in units that let 16 bits span the largest one.
using Offset = uint16_t;
inline constexpr int kOffsetUnit = 64;  // elements
inline constexpr Offset kInRegisters = UINT16_MAX;

// An instruction.
struct Step {
  // The eight bytes of a kConstant are its number instead, as a double.
  struct Arguments {
    Offset b;
    uint16_t p;  // for a kLoad the operand, and for a kWhere the Offset of c
    uint16_t q;  // for a kLoad the Access, less kWhole
    uint16_t r;
  };

  Opcode opcode;
  uint8_t run_length;  // the elementwise steps of one width from this one on, or 0
  uint16_t width;
  Offset out;
  Offset a;
  Arguments arguments;
};

struct Operand {
  const void* data;
  int64_t row_stride;
};

// How the rows of an operand or a result are moved.
struct Format {
  DType dtype;
  bool is_aligned;  // for packs of `moved_together` elements
};

FS_INLINE constexpr int moved_together(size_t element_bytes, size_t real_bytes) {
  return static_cast<int>(kWidestLoad / greater(element_bytes, real_bytes));
}

struct Index {
  IndexArray array;
  int64_t bound;  // the fewest rows of any array that it indexes
};

struct Result {
  void* out;
  int32_t state_offset;  // of a reduction, in the state of a slot
  uint16_t width;
  Offset value;
  Offset carry;  // what a reduction has of the row that the last tile ended in
  int8_t access;
  ProgramResult::Kind kind;
  Format format;

  FS_INLINE bool is_reduction() const { return kind != ProgramResult::Kind::kStore; }
};

struct Plan {
  // There is a table for each Access but kWhole. That of kByRow uses the gaps beside it.
  FS_INLINE int table_stride() const { return window + 2; }

  Csr rows;
  LongRows long_rows;
  int tile;    // entries
  int window;  // entries; a multiple of the tile
  int frame_bytes;
  int tables_offset;  // in bytes; the tables follow the values
  int state_width;    // of all reductions together, each in whole packs
  int num_steps;
  int num_indices;
  int num_results;
  Step steps[kMostInstructions];
  Operand operands[kMostOperands];
  Format formats[kMostOperands];
  Index indices[MessageProgram::kMostIndices];
  Result results[kMostResults];
};

// Raises ValueError for a program that only the CPU runs.
void require_supported(const MessageProgram& program, const char* operator_name);

Plan make_plan(const MessageProgram& program, const Tuning& tuning);

}  // namespace fastsparse::cuda::programs
