#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/message_slots.h"
#include "cuda/messages/program_plan.cuh"

namespace fastsparse::cuda::programs {
namespace {

constexpr int kLongestTile = 128;          // a pack of the narrowest value for each lane
constexpr int kValueBytes = 2 << 10;       // of a tile: four wide loads for each lane
constexpr int kFrameBytes = 12 << 10;      // beyond it, too few warps share an SM
constexpr int64_t kMostSlots = 1 << 15;    // several for each warp that a device can hold
constexpr int64_t kStateBytes = 64 << 20;  // of all slots together

static_assert((kMostInstructions + kMostResults) * (MessageProgram::kWidest / kOffsetUnit) <
              kInRegisters);

class Planner {
 public:
  explicit Planner(const MessageProgram& program)
      : program_(program),
        real_bytes_(static_cast<int>(element_bytes(program.dtype))),
        last_use_(last_uses(program)),
        slots_(program, [this](int value) {
          return last_use_[value] > value + 1 || !continues_run(value + 1);
        }) {}

  Plan plan(const Tuning& tuning) {
    plan_.rows = program_.rows;
    plan_.num_steps = program_.num_instructions;
    plan_.num_results = program_.num_results;
    add_indices();
    choose_tile();
    for (int i = program_.num_instructions - 1; i >= 0; --i) add_step(i);
    for (int i = 0; i < program_.num_results; ++i) add_result(i);

    const int64_t state_bytes = int64_t{greater(plan_.state_width, 1)} * real_bytes_;
    plan_.long_rows = {program_.rows.num_entries, tuning.piece_steps * ceil_div(plan_.tile, 8),
                       lesser(lesser(tuning.most_slots, kMostSlots), kStateBytes / state_bytes)};
    return plan_;
  }

 private:
  int width_of(int value) const { return program_.instructions[value].width; }

  bool is_elementwise(int value) const {
    const Opcode opcode = program_.instructions[value].opcode;
    return opcode == Opcode::kConstant || opcode >= Opcode::kNeg;
  }

  // Whether this instruction finds the value before it in registers.
  bool continues_run(int value) const {
    return 0 < value && value < program_.num_instructions && is_elementwise(value) &&
           is_elementwise(value - 1) && width_of(value) == width_of(value - 1);
  }

  void choose_tile() {
    int widest = 1;
    for (const int width : slots_.widths) widest = greater(widest, width);
    int tile = kLongestTile;
    while (tile > 1 && tile * widest * real_bytes_ > kValueBytes) tile /= 2;
    for (lay_out_frame(tile); tile > 1 && plan_.frame_bytes > kFrameBytes; lay_out_frame(tile)) {
      tile /= 2;
    }
  }

  void lay_out_frame(int tile) {
    int64_t end = 0;
    const auto take = [&](int elements) {
      const auto offset = static_cast<Offset>(end);
      end += ceil_div(elements, kOffsetUnit);
      return offset;
    };
    slot_offsets_.clear();
    for (const int width : slots_.widths) slot_offsets_.push_back(take(tile * width));
    for (int i = 0; i < program_.num_results; ++i) {
      const ProgramResult& result = program_.results[i];
      if (result.kind == ProgramResult::Kind::kStore) continue;
      plan_.results[i].carry = take(width_of(result.value));
    }
    plan_.tile = tile;
    plan_.window = greater(tile, kWarpSize);
    plan_.tables_offset = static_cast<int>(end * kOffsetUnit * real_bytes_);
    const int table_bytes = plan_.table_stride() * int{sizeof(int64_t)};
    plan_.frame_bytes = plan_.tables_offset + (plan_.num_indices - kByEntry) * table_bytes;
  }

  Offset offset_of(int value) const {
    const int slot = slots_.of_value[value];
    return slot == MessageSlots::kNone ? kInRegisters : slot_offsets_[slot];
  }

  Format format_of(const void* data, DType dtype, int64_t row_stride, int width) const {
    const int64_t bytes = element_bytes(dtype);
    return {dtype, widest_access(address_of(data), row_stride * bytes, width * bytes) >=
                       moved_together(bytes, real_bytes_) * bytes};
  }

  // Keeps only the indices that the program uses.
  void add_indices() {
    const auto use = [&](Access access, int64_t num_rows) {
      if (access < 0) return;
      const auto [known, is_new] = kept_indices_.try_emplace(access, plan_.num_indices);
      if (is_new) plan_.indices[plan_.num_indices++] = {program_.indices[access], num_rows};
      Index& index = plan_.indices[known->second];
      index.bound = lesser(index.bound, num_rows);
    };
    for (const Instruction& each : std::span(program_.instructions, program_.num_instructions)) {
      if (each.opcode != Opcode::kLoad) continue;
      use(each.parameters[1], program_.operands[each.parameters[0]].num_rows);
    }
    for (const ProgramResult& result : std::span(program_.results, program_.num_results)) {
      use(result.access, program_.rows.num_entries);
    }
  }

  Access renumbered(Access access) const { return access < 0 ? access : kept_indices_.at(access); }

  // The later steps have been added.
  void add_step(int value) {
    const Instruction& instruction = program_.instructions[value];
    Offset inputs[3] = {};
    for (int k = 0; k < num_inputs(instruction.opcode); ++k) {
      const int input = instruction.inputs[k];
      inputs[k] = input == value - 1 && continues_run(value) ? kInRegisters : offset_of(input);
    }
    const auto [p, q, r] = instruction.parameters;
    Step& step = plan_.steps[value];
    step = {
        instruction.opcode,
        is_elementwise(value),
        static_cast<uint16_t>(instruction.width),
        offset_of(value),
        inputs[0],
        {inputs[1], static_cast<uint16_t>(p), static_cast<uint16_t>(q), static_cast<uint16_t>(r)}};
    if (continues_run(value + 1)) step.run_length += plan_.steps[value + 1].run_length;

    if (instruction.opcode == Opcode::kWhere) {
      step.arguments.p = inputs[2];
    } else if (instruction.opcode == Opcode::kConstant) {
      step.arguments = bit_cast<Step::Arguments>(instruction.constant);
    } else if (instruction.opcode == Opcode::kLoad) {
      const ProgramOperand& operand = program_.operands[p];
      step.arguments.q = static_cast<uint16_t>(renumbered(q) - kWhole);
      plan_.operands[p] = {operand.data, operand.row_stride};
      plan_.formats[p] = format_of(operand.data, operand.dtype, operand.row_stride, step.width);
    }
  }

  void add_result(int number) {
    const ProgramResult& given = program_.results[number];
    const int width = width_of(given.value);
    Result& result = plan_.results[number];
    result.out = given.out;
    result.state_offset = plan_.state_width;
    result.width = static_cast<uint16_t>(width);
    result.value = offset_of(given.value);
    result.access = static_cast<int8_t>(renumbered(given.access));
    result.kind = given.kind;
    result.format = format_of(given.out, given.dtype, width, width);
    if (result.is_reduction()) {
      const int pack = kWidestLoad / real_bytes_;
      plan_.state_width += static_cast<int>(ceil_div(width, pack)) * pack;
    }
  }

  const MessageProgram& program_;
  int real_bytes_;
  std::vector<int> last_use_;
  MessageSlots slots_;
  std::vector<Offset> slot_offsets_;
  std::map<Access, Access> kept_indices_;
  Plan plan_{};
};

}  // namespace

void require_supported(const MessageProgram& program, const char* operator_name) {
  const auto require_at_most = [&](int most, int count, const char* what) {
    if (count <= most) return;
    raise(ErrorKind::kValue, operator_name,
          "the program has " + std::to_string(count) + " " + what +
              ", but on CUDA it may have at most " + std::to_string(most));
  };
  require_at_most(kMostInstructions, program.num_instructions, "instructions");
  require_at_most(kMostOperands, program.num_operands, "operands");
  require_at_most(kMostResults, program.num_results, "results");

  const auto refuse = [&](const char* subject, int number, const char* what) {
    raise(ErrorKind::kValue, operator_name,
          subject + std::to_string(number) + " is " + what + ", which only the CPU runs");
  };
  for (int i = 0; i < program.num_instructions; ++i) {
    if (program.instructions[i].opcode == Opcode::kProduct)
      refuse("instruction ", i, "a matrix product");
  }
  for (int i = 0; i < program.num_results; ++i) {
    const ProgramResult& result = program.results[i];
    if (result.kind == ProgramResult::Kind::kStore || result.access == kByRow) continue;
    refuse("result ", i,
           result.kind == ProgramResult::Kind::kOuter ? "an outer product"
           : result.access == kWhole                  ? "a sum over all entries"
                                                      : "a sum by an index");
  }
}

Plan make_plan(const MessageProgram& program, const Tuning& tuning) {
  return Planner(program).plan(tuning);
}

}  // namespace fastsparse::cuda::programs
