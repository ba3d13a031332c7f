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
constexpr int64_t kResultSize = 4;       // value, kind, access and dtype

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
    const bool in_place = tensor.size(1) == 1 || tensor.stride(1) == 1;
    operands_.push_back(
        {in_place ? tensor.const_data_ptr() : call_.contiguous(tensor, name.c_str()),
         call_.dtype(tensor, name.c_str()), tensor.size(0),
         in_place ? tensor.stride(0) : tensor.size(1)});
    operand_widths_.push_back(tensor.size(1));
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
        .kind = static_cast<Kind>(field("kind", code[1], 0, static_cast<int>(Kind::kStore))),
        .access = field("access", code[2], kByEntry, std::ssize(indices_) - 1),
        .dtype = static_cast<DType>(field("dtype", code[3], 0, std::ssize(kFloatingTypes) - 1))};
    const bool is_store = result.kind == Kind::kStore;
    call_.require(is_store != (result.access == kByRow), subject_, " has access ", result.access,
                  ", but a reduction is by row, and a store by entry or by an index");
    call_.require(is_store || result.dtype == dtype_, subject_, " has dtype ",
                  scalar_type(result.dtype), ", but a reduction has the program's, which is ",
                  scalar_type(dtype_));
    Tensor out = call_.empty(
        {is_store ? rows_.num_entries : rows_.num_rows, instructions_[result.value].width},
        scalar_type(result.dtype));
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

  void decode_load(Instruction& load, const int64_t* parameters) const {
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
    call_.require(operand_widths_[operand] == load.width, "operands[", operand, "] has width ",
                  operand_widths_[operand], ", but ", subject_, " has width ", load.width);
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
  Integers operand_widths_;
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
