// A message program: straight-line code that runs once for each entry of some rows.
//
// Each instruction gives one value, a vector of `width` numbers, and names its inputs by the
// numbers of earlier instructions. All values are float, or all are double. The results are values
// that are reduced over some entries or stored for each entry; no other value reaches memory.
//
// An instruction gives the same bits for the same inputs in every program and at every entry: the
// gradient of a maximum computes the messages again, and compares them with it.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// The order is that of OPCODES in python/fastsparse/_ops/message_program.py.
enum class Opcode : uint8_t {
  kLoad,      // a row of operand `parameters[0]`, chosen by the Access `parameters[1]`
  kConstant,  // `constant` in every element

  // These move data. p, q and r are the parameters, and a and b the inputs.
  kExpand,  // a as (n, q) becomes (n, p, q)
  kSum,     // a as (n, p, q) becomes (n, q)
  kSlice,   // a as (n, p) becomes (n, q), from element r of each run on
  kConcat,  // a as (n, p) and b as (n, q) become (n, p + q)

  // a as (n, q) times the matrix in operand p, which is (q, r), is (n, r). Only on the CPU.
  kProduct,

  // The rest are elementwise, and their inputs have their width.
  kNeg,
  kAbs,
  kFloor,
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
  kErf,

  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMinimum,  // NaN if either input is, as is the next
  kMaximum,
  kLess,  // 1 or 0, as are the next two
  kLessEqual,
  kEqual,

  kWhere,  // a <= 0 ? c : b
};

inline constexpr int kNumOpcodes = static_cast<int>(Opcode::kWhere) + 1;

FS_INLINE constexpr int num_inputs(Opcode opcode) {
  if (opcode <= Opcode::kConstant) return 0;
  if (opcode == Opcode::kWhere) return 3;
  return opcode == Opcode::kConcat || opcode >= Opcode::kAdd ? 2 : 1;
}

// Which row of an array belongs to an entry. From 0 on, it is the one that this index names.
using Access = int32_t;
inline constexpr Access kByRow = -1;
inline constexpr Access kByEntry = -2;
inline constexpr Access kWhole = -3;  // row 0

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  int32_t width = 1;
  int32_t inputs[3] = {};
  int32_t parameters[3] = {};
  double constant = 0;
};

// A matrix of a floating type. One that is loaded may be of uint8, and has contiguous rows of the
// load's width.
struct ProgramOperand {
  const void* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t num_rows = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

struct ProgramResult {
  // An empty row gives 0, infinity or minus infinity. One NaN makes a minimum or maximum NaN.
  // kOuter takes `value` as (n, p) and `other` as (n, q), and sums the (p, q) products of the first
  // transposed and the second. It is the gradient of a product's matrix.
  enum class Kind : uint8_t { kSum, kMin, kMax, kStore, kOuter };

  int32_t value = 0;
  Kind kind = Kind::kSum;
  // A reduction is kByRow, and a store is kByEntry or by an index that is a permutation. Only on
  // the CPU, a sum may also be by any index or kWhole, and kOuter is kWhole. All add in a fixed
  // order.
  Access access = kByRow;
  DType dtype = DType::kFloat32;  // the program's own for a reduction, and any floating one else
  void* out = nullptr;            // contiguous
  int32_t other = 0;              // of kOuter
  int64_t num_rows = 0;           // of `out`, for a sum by an index and for kOuter, where it is p
};

// The arrays lie in host memory, and the program has been checked against the operands' shapes.
struct MessageProgram {
  // CUDA has lower limits, in cuda/messages/program_plan.cuh.
  static constexpr int kMostInstructions = 2048;
  static constexpr int kMostOperands = 128;
  static constexpr int kMostIndices = 8;
  static constexpr int kMostResults = 64;
  static constexpr int kWidest = 1 << 14;  // and no value is empty

  DType dtype = DType::kFloat32;  // or kFloat64
  Csr rows;                       // without columns
  const Instruction* instructions = nullptr;
  const ProgramOperand* operands = nullptr;
  const IndexArray* indices = nullptr;  // each has an element for each entry
  const ProgramResult* results = nullptr;
  int num_instructions = 0;
  int num_operands = 0;
  int num_indices = 0;
  int num_results = 0;
};

}  // namespace fastsparse
