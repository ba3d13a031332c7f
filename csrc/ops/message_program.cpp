// Decodes and checks a message program, which core/problems/message_program.h defines.
#include <algorithm>
#include <array>
#include <span>

#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Tensors = std::vector<Tensor>;
using Integers = std::vector<int64_t>;
using Kind = ProgramResult::Kind;

constexpr int64_t kInstructionSize = 8;  // opcode, width, three inputs and three parameters
constexpr int64_t kResultSize = 6;       // value, kind, access, dtype, other and num_rows

// A fault outlives the call, so the name in it must be a literal.
constexpr std::array<const char*, MessageProgram::kMostIndices> kIndexNames{
    "indices[0]", "indices[1]", "indices[2]", "indices[3]",
    "indices[4]", "indices[5]", "indices[6]", "indices[7]"};

// In the order of DType.
constexpr std::array kFloatingTypes{ScalarType::Float, ScalarType::Double, ScalarType::Half,
                                    ScalarType::BFloat16};

// Each method checks one argument against those before it, and keeps what the problem points to.
class Decoder {
 public:
  Decoder(Call& call, const Csr& rows, DType dtype) : call_(call), rows_(rows), dtype_(dtype) {}

  void add_index(const Tensor& tensor) {
    const IndexArray index = call_.indices(tensor, kIndexNames[indices_.size()]);
    call_.require(index.size == rows_.num_entries, index.name, " has ", index.size,
                  " elements, but there are ", rows_.num_entries, " entries");
    indices_.push_back(index);
  }

  void add_operand(const Tensor& tensor) {
    const std::string name = "operands[" + to_text(std::ssize(operands_)) + "]";
    call_.require(tensor.dim() == 2, name, " has ", tensor.dim(),
                  " dimensions, but it must have two");
    const ScalarType type = tensor.scalar_type();
    call_.require(type == ScalarType::Byte || std::ranges::count(kFloatingTypes, type) != 0, name,
                  " has dtype ", type,
                  ", but it must be float16, bfloat16, float32, float64 or uint8");
    call_.require_same_device(tensor, name.c_str());
    operands_.push_back({tensor.const_data_ptr(), call_.dtype(tensor, name.c_str()), tensor.size(0),
                         tensor.stride(0), tensor.size(1) == 1 ? 1 : tensor.stride(1)});
    tensors_.push_back(&tensor);
  }

  // Takes a constant from the front of `constants` if it needs one.
  void add_instruction(const int64_t* code, std::span<const double>& constants) {
    const int64_t number = std::ssize(instructions_);
    subject_ = "instruction " + to_text(number);
    Instruction instruction{
        .opcode = static_cast<Opcode>(field("opcode", code[0], 0, kNumOpcodes - 1)),
        .width = field("width", code[1], 1, MessageProgram::kWidest)};
    for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
      instruction.inputs[i] = field("input", code[2 + i], 0, number - 1);
    }
    if (instruction.opcode == Opcode::kLoad) {
      decode_load(instruction, code + 5);
    } else if (instruction.opcode == Opcode::kConstant) {
      call_.require(!constants.empty(), subject_, " is a constant, but constants has no more");
      instruction.constant = constants.front();
      constants = constants.subspan(1);
    } else if (instruction.opcode <= Opcode::kConcat) {
      decode_move(instruction, code + 5);
    } else if (instruction.opcode == Opcode::kProduct) {
      decode_product(instruction, code + 5);
    } else {
      for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
        require_input_width(instruction, i, instruction.width);
      }
    }
    instructions_.push_back(instruction);
  }

  Tensor add_result(const int64_t* code) {
    subject_ = "result " + to_text(std::ssize(results_));
    ProgramResult result{
        .value = field("value", code[0], 0, std::ssize(instructions_) - 1),
        .kind = static_cast<Kind>(field("kind", code[1], 0, static_cast<int>(Kind::kOuter))),
        .access = field("access", code[2], kWhole, std::ssize(indices_) - 1),
        .dtype = static_cast<DType>(field("dtype", code[3], 0, std::ssize(kFloatingTypes) - 1))};
    const bool is_store = result.kind == Kind::kStore;
    require_access(result);
    call_.require(is_store || result.dtype == dtype_, subject_, " has dtype ",
                  scalar_type(result.dtype), ", but a reduction has the program's, which is ",
                  scalar_type(dtype_));
    Tensor out = call_.empty(decode_shape(result, code[4], code[5]), scalar_type(result.dtype));
    result.out = out.mutable_data_ptr();
    results_.push_back(result);
    return out;
  }

  MessageProgram problem() const {
    return {.dtype = dtype_,
            .rows = rows_,
            .instructions = instructions_.data(),
            .operands = operands_.data(),
            .indices = indices_.data(),
            .results = results_.data(),
            .num_instructions = static_cast<int>(instructions_.size()),
            .num_operands = static_cast<int>(operands_.size()),
            .num_indices = static_cast<int>(indices_.size()),
            .num_results = static_cast<int>(results_.size())};
  }

 private:
  static ScalarType scalar_type(DType dtype) { return kFloatingTypes[static_cast<int>(dtype)]; }

  int32_t field(const char* name, int64_t value, int64_t lowest, int64_t highest) const {
    call_.require(lowest <= value && value <= highest, subject_, " has ", name, " ", value,
                  ", outside the valid range [", lowest, ", ", highest, "]");
    return static_cast<int32_t>(value);
  }

  void require_input_width(const Instruction& instruction, int input, int64_t expected) const {
    const int32_t value = instruction.inputs[input];
    call_.require(instructions_[value].width == expected, subject_, " needs an input of width ",
                  expected, ", but value ", value, " has width ", instructions_[value].width);
  }

  void decode_load(Instruction& load, const int64_t* parameters) {
    const int32_t operand = field("operand", parameters[0], 0, std::ssize(operands_) - 1);
    const Access access = field("access", parameters[1], kWhole, std::ssize(indices_) - 1);
    load.parameters[0] = operand;
    load.parameters[1] = access;
    const int64_t num_rows = operands_[operand].num_rows;
    // The kernel checks an index against the rows that there are.
    const int64_t needed = access == kByRow     ? rows_.num_rows
                           : access == kByEntry ? rows_.num_entries
                           : access == kWhole   ? 1
                                                : 0;
    call_.require(num_rows >= needed, "operands[", operand, "] has ", num_rows, " rows, but ",
                  subject_, " reads ", needed);
    const Tensor& tensor = *tensors_[operand];
    call_.require(tensor.size(1) == load.width, "operands[", operand, "] has width ",
                  tensor.size(1), ", but ", subject_, " has width ", load.width);
    if (ProgramOperand& rows = operands_[operand]; rows.column_stride != 1) {
      rows = {call_.contiguous(tensor, "operands"), rows.dtype, num_rows, load.width};
    }
  }

  void decode_product(Instruction& product, const int64_t* parameters) const {
    const int32_t operand = product.parameters[0] =
        field("operand", parameters[0], 0, std::ssize(operands_) - 1);
    const int64_t q = product.parameters[1] = field("q", parameters[1], 1, MessageProgram::kWidest);
    const int64_t r = product.parameters[2] = field("r", parameters[2], 1, MessageProgram::kWidest);
    const Tensor& matrix = *tensors_[operand];
    call_.require(is_floating(operands_[operand].dtype), "operands[", operand, "] has dtype ",
                  matrix.scalar_type(), ", but ", subject_, " needs a floating matrix");
    call_.require(matrix.size(0) == q && matrix.size(1) == r, "operands[", operand, "] has shape ",
                  Shape{matrix.size(0), matrix.size(1)}, ", but ", subject_, " needs ",
                  Shape{q, r});
    call_.require(product.width % r == 0, subject_, " has width ", product.width,
                  ", but its parameters call for a multiple of ", r);
    require_input_width(product, 0, product.width / r * q);
  }

  void require_access(const ProgramResult& result) const {
    const Access access = result.access;
    const auto require = [&](bool condition, const char* rule) {
      call_.require(condition, subject_, " has access ", access, ", but ", rule);
    };
    switch (result.kind) {
      case Kind::kSum:
        return require(access != kByEntry, "a sum is by row, by an index or whole");
      case Kind::kStore:
        return require(access == kByEntry || access >= 0, "a store is by entry or by an index");
      case Kind::kOuter:
        return require(access == kWhole, "an outer product is whole");
      default:
        return require(access == kByRow, "a minimum or maximum is by row");
    }
  }

  // Takes `other` and `num_rows` where the result has a use for them.
  Shape decode_shape(ProgramResult& result, int64_t other, int64_t num_rows) const {
    const int64_t width = instructions_[result.value].width;
    if (result.kind == Kind::kStore) return {rows_.num_entries, width};
    if (result.access == kByRow) return {rows_.num_rows, width};
    if (result.access >= 0) {
      call_.require(num_rows >= 0, subject_, " has num_rows ", num_rows, ", which is negative");
      result.num_rows = num_rows;
      return {num_rows, width};
    }
    if (result.kind == Kind::kSum) return {1, width};
    result.other = field("other", other, 0, std::ssize(instructions_) - 1);
    result.num_rows = field("num_rows", num_rows, 1, width);
    call_.require(width % num_rows == 0, subject_, " has num_rows ", num_rows, ", but value ",
                  result.value, " has width ", width, ", which is no multiple of it");
    const int64_t runs = width / num_rows;
    const int64_t other_width = instructions_[result.other].width;
    call_.require(other_width % runs == 0, subject_, " sums over ", runs, " runs, but value ",
                  other, " has width ", other_width, ", which is no multiple of that");
    return {num_rows, other_width / runs};
  }

  void decode_move(Instruction& move, const int64_t* parameters) const {
    const Opcode opcode = move.opcode;
    const int64_t p = move.parameters[0] = field("p", parameters[0], 1, MessageProgram::kWidest);
    const int64_t q = move.parameters[1] =
        field("q", parameters[1], 1, opcode == Opcode::kSlice ? p : MessageProgram::kWidest);
    if (opcode == Opcode::kSlice) move.parameters[2] = field("r", parameters[2], 0, p - q);
    const int64_t run = opcode == Opcode::kExpand ? p * q : opcode == Opcode::kConcat ? p + q : q;
    call_.require(move.width % run == 0, subject_, " has width ", move.width,
                  ", but its parameters call for a multiple of ", run);
    const int64_t n = move.width / run;
    require_input_width(move, 0,
                        n * (opcode == Opcode::kExpand ? q
                             : opcode == Opcode::kSum  ? p * q
                                                       : p));
    if (opcode == Opcode::kConcat) require_input_width(move, 1, n * q);
  }

  Call& call_;
  Csr rows_;
  DType dtype_;
  std::string subject_;  // of error messages
  std::vector<IndexArray> indices_;
  std::vector<ProgramOperand> operands_;
  std::vector<const Tensor*> tensors_;  // of the operands
  std::vector<Instruction> instructions_;
  std::vector<ProgramResult> results_;
};

void require_count(const Call& call, const char* name, int64_t size, int64_t each, int64_t most) {
  call.require(size % each == 0, name, " has ", size, " elements, but it must have a multiple of ",
               each);
  call.require(size <= each * most, name, " has ", size, " elements, but it may have at most ",
               each * most);
}

Tensors message_program(const Tensor& rowptr, int64_t num_entries, const Tensors& indices,
                        const Tensors& operands, const Integers& code,
                        const std::vector<double>& constants, const Integers& results,
                        bool float64) {
  Call call("message_program", rowptr, "rowptr");
  require_count(call, "indices", std::ssize(indices), 1, MessageProgram::kMostIndices);
  require_count(call, "operands", std::ssize(operands), 1, MessageProgram::kMostOperands);
  require_count(call, "code", std::ssize(code), kInstructionSize,
                MessageProgram::kMostInstructions);
  require_count(call, "results", std::ssize(results), kResultSize, MessageProgram::kMostResults);

  Decoder decoder(call, call.segments(rowptr, "rowptr", num_entries, true),
                  float64 ? DType::kFloat64 : DType::kFloat32);
  for (const Tensor& index : indices) decoder.add_index(index);
  for (const Tensor& operand : operands) decoder.add_operand(operand);
  std::span<const double> unused = constants;
  for (size_t at = 0; at < code.size(); at += kInstructionSize) {
    decoder.add_instruction(&code[at], unused);
  }
  call.require(unused.empty(), "constants has ", std::ssize(constants), " elements, but code uses ",
               std::ssize(constants) - std::ssize(unused));
  Tensors outputs;
  for (size_t at = 0; at < results.size(); at += kResultSize) {
    outputs.push_back(decoder.add_result(&results[at]));
  }
  call.run(decoder.problem());
  return outputs;
}

const Operators kOperators{define<&message_program>(
    "_message_program",
    "(Tensor rowptr, SymInt num_entries, Tensor[] indices, Tensor[] operands, int[] code, "
    "float[] constants, int[] results, bool float64) -> Tensor[]")};

}  // namespace
}  // namespace fastsparse::ops
