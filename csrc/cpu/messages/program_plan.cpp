// Turns instructions into steps, on demand from the results, and then gives the values their slots.
#include "cpu/messages/program_plan.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

// What a block may keep in L1: its frame, its operands' rows, and those on their way.
constexpr int64_t kBlockBytes = 16 << 10;
// A shorter block spends more on starting steps than it loses to L2, until rows are huge.
constexpr int64_t kShortestBlock = 8;
constexpr int64_t kLargestFrame = 256 << 10;
// The hardware follows a row that is longer.
constexpr int64_t kMostFetchedLines = 16;
// What a block's last step fetches needs time to arrive, so fetches run this much further ahead.
constexpr int64_t kSpareLines = 32;
constexpr int64_t kStreamedBytes = int64_t{8} << 20;

int64_t whole_lines(int64_t bytes) {
  return ceil_div(bytes, kCacheLine) * kCacheLine;
}

std::byte* bytes_of(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

// Relative to an addition.
int64_t cost_of(Opcode opcode) {
  return (Opcode::kSqrt <= opcode && opcode <= Opcode::kErf) || opcode == Opcode::kPow ? 5 : 1;
}

class Planner {
 public:
  Planner(const MessageProgram& program, const ProgramKernels& kernels)
      : program_(program),
        kernels_(kernels),
        element_(element_bytes(program.dtype)),
        values_(program.num_instructions) {}

  ProgramPlan plan() && {
    for (int value = 0; value < program_.num_instructions; ++value) {
      const Instruction& instruction = at(value);
      bool varies = instruction.opcode == Opcode::kLoad && instruction.parameters[1] != kWhole;
      for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
        varies |= values_[instruction.inputs[i]].varies;
        ++values_[instruction.inputs[i]].uses;
      }
      values_[value].varies = varies;
    }
    for (int i = 0; i < program_.num_results; ++i) ++values_[program_.results[i].value].uses;
    for (int i = 0; i < program_.num_results; ++i) {
      const ProgramResult& result = program_.results[i];
      if (result.kind == Kind::kStore) {
        add_store(result);
      } else {
        plan_.state_offsets[i] = plan_.state_bytes;
        add_reduction(result);
      }
    }
    lay_out_frame();
    share_out_fetches();
    return std::move(plan_);
  }

 private:
  struct Value {
    bool varies = false;
    int uses = 0;
    std::optional<Place> place;
  };

  // Each value in the frame has one at first. Those whose lives do not meet then share memory.
  struct Slot {
    int64_t row_bytes = 0;
    bool has_one_row = false;
    bool is_kept = false;  // from block to block
    int64_t last_use = 0;
    int64_t offset = 0;
  };

  const Instruction& at(int value) const { return program_.instructions[value]; }
  bool is_wide(int64_t width) const { return width >= kernels_.lanes; }

  // Adds the steps that compute the value, if no others have.
  Place place_of(int value) {
    std::optional<Place>& place = values_[value].place;
    if (!place) place = compute(value);
    return *place;
  }

  // The same, but a narrow value lies in the frame, row after row.
  Place packed_place_of(int value) {
    const Place place = place_of(value);
    const int32_t width = at(value).width;
    if (is_wide(width) || is_packed(place, width)) return place;
    return values_[value].place.emplace(convert(value, place, program_.dtype));
  }

  bool is_packed(const Place& place, int64_t width) const {
    return place.slot != Place::kNoSlot && place.stride == width * element_;
  }

  Place convert(int value, const Place& from, DType dtype) {
    const int32_t width = at(value).width;
    const bool is_flat = from.access == kByEntry && from.stride == width * element_bytes(dtype);
    const StepFn run = kernels_.load[static_cast<int>(dtype)];
    return add_step(value, {.run = run, .inputs = {from}, .length = width, .is_flat = is_flat},
                    width);
  }

  Place compute(int value) {
    const Instruction& instruction = at(value);
    const auto [p, q, r] = instruction.parameters;
    const int32_t width = instruction.width;
    switch (instruction.opcode) {
      case Opcode::kLoad:
        return load(value);
      case Opcode::kConstant: {
        const StepFn run = kernels_.load[static_cast<int>(DType::kFloat64)];
        const Place number = add_step(
            value, {.run = run, .inputs = {{bytes_of(&instruction.constant)}}, .length = 1}, 1);
        return width == 1 ? number : expand(value, number, width, 1);
      }
      case Opcode::kExpand:
        return expand(value, place_of(instruction.inputs[0]), p, q);
      case Opcode::kSum:
        return sum(value, p, q);
      case Opcode::kSlice: {
        Place part = place_of(instruction.inputs[0]);
        part.offset += r * element_;
        if (width == q) return part;
        return add_step(value, copy_of(part, width / q, q, p, q), width);
      }
      case Opcode::kConcat: {
        Step left = copy_of(place_of(instruction.inputs[0]), width / (p + q), p, p, p + q);
        Step right = copy_of(place_of(instruction.inputs[1]), width / (p + q), q, q, p + q);
        const Place both = right.out = add_step(value, left, width);
        right.out.offset += p * element_;
        append(right, values_[value].varies, width);
        return both;
      }
      default:
        return elementwise(value);
    }
  }

  Step copy_of(const Place& from, int32_t runs, int32_t length, int32_t input_pitch,
               int32_t out_pitch) const {
    return {.run = kernels_.copy,
            .inputs = {from},
            .length = length,
            .runs = runs,
            .input_pitch = input_pitch,
            .out_pitch = out_pitch};
  }

  Place load(int value) {
    const Instruction& instruction = at(value);
    const ProgramOperand& operand = program_.operands[instruction.parameters[0]];
    const Access access = instruction.parameters[1];
    const int64_t element = element_bytes(operand.dtype);
    const int64_t row_bytes = instruction.width * element;
    const Place rows{.data = bytes_of(operand.data),
                     .stride = access == kWhole ? 0 : operand.row_stride * element,
                     .access = access};
    if (access != kWhole) want_fetched(rows, operand.num_rows, row_bytes);
    return operand.dtype == program_.dtype ? rows : convert(value, rows, operand.dtype);
  }

  Place expand(int value, const Place& input, int32_t p, int32_t q) {
    if (p == 1) return input;
    const int32_t width = at(value).width;
    Step step = copy_of(input, width / (p * q), q, q, p * q);
    step.repeats = p;
    if (q == 1) step = {.run = kernels_.spread, .inputs = {input}, .length = p, .runs = width / p};
    return add_step(value, step, width);
  }

  Place sum(int value, int32_t p, int32_t q) {
    const int32_t width = at(value).width;
    const int input = at(value).inputs[0];
    if (p == 1) return place_of(input);
    Step step{.run = kernels_.add_runs, .length = q, .runs = width / q, .repeats = p};
    if (q == 1) {
      step.length = p;
      const Term term = read_term(input, p, false, step);
      step.run = kernels_.add_within_runs[static_cast<int>(term)];
    } else {
      step.inputs[0] = place_of(input);
    }
    return add_step(value, step, width, at(input).width);
  }

  Place elementwise(int value) {
    const Instruction& instruction = at(value);
    const int32_t width = instruction.width;
    Step step{.run = kernels_.scale, .length = width};
    if (instruction.opcode != Opcode::kMul || !read_scaled(instruction, step)) {
      step.run = kernels_.elementwise[static_cast<int>(instruction.opcode)];
      // A slow step goes entry by entry if it can, as it has the time for prefetches.
      step.is_flat = cost_of(instruction.opcode) == 1 || width < 4 * kernels_.lanes;
      for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
        step.inputs[i] = packed_place_of(instruction.inputs[i]);
        step.is_flat &= is_packed(step.inputs[i], width);
      }
    }
    return add_step(value, step, width, width * cost_of(instruction.opcode));
  }

  // Reads a product as a scaled one, if a factor is an expansion that is constant in each register.
  bool read_scaled(const Instruction& product, Step& step) {
    for (const int side : {0, 1}) {
      const Instruction& factor = at(product.inputs[side]);
      if (factor.opcode != Opcode::kExpand || factor.parameters[1] != 1) continue;
      const auto run = static_cast<uint32_t>(factor.parameters[0]);
      const bool is_scalar = factor.parameters[0] == factor.width;
      if (!is_wide(run) || !(is_scalar || std::has_single_bit(run))) continue;
      step.inputs[0] = place_of(product.inputs[1 - side]);
      step.inputs[1] = place_of(factor.inputs[0]);
      step.shift = static_cast<int32_t>(std::bit_width(run - 1));
      return true;
    }
    return false;
  }

  // Gives a sum its inputs. It takes over a product that nothing else needs.
  Term read_term(int value, int32_t length, bool over_rows, Step& step) {
    const Instruction& product = at(value);
    if (product.opcode != Opcode::kMul || values_[value].uses > 1 || !is_wide(length)) {
      step.inputs[0] = over_rows ? packed_place_of(value) : place_of(value);
      return Term::kValue;
    }
    if (over_rows && read_scaled(product, step)) return Term::kScaled;
    for (const int i : {0, 1}) step.inputs[i] = place_of(product.inputs[i]);
    return Term::kProduct;
  }

  void add_reduction(const ProgramResult& result) {
    const int32_t width = at(result.value).width;
    Step step{.out = {.data = bytes_of(result.out), .stride = width * element_},
              .length = width,
              .is_flat = !is_wide(width),
              .state_offset = plan_.state_bytes};
    if (result.kind == Kind::kSum) {
      step.run = kernels_.sum[static_cast<int>(read_term(result.value, width, true, step))];
    } else {
      step.run = result.kind == Kind::kMin ? kernels_.min : kernels_.max;
      step.inputs[0] = packed_place_of(result.value);
    }
    plan_.state_bytes += whole_lines(width * element_);
    append(step, true, width);
  }

  void add_store(const ProgramResult& result) {
    const int32_t width = at(result.value).width;
    const int64_t row_bytes = width * element_bytes(result.dtype);
    const Place input = place_of(result.value);
    Step step{.run = kernels_.store[static_cast<int>(result.dtype)],
              .out = {.data = bytes_of(result.out), .stride = row_bytes, .access = result.access},
              .inputs = {input},
              .length = width,
              .is_flat = result.access == kByEntry && is_packed(input, width)};
    if (result.dtype == program_.dtype && program_.rows.num_entries >= kStreamedBytes / row_bytes &&
        (reinterpret_cast<uintptr_t>(result.out) | row_bytes) % kCacheLine == 0) {
      step.run = kernels_.stream;
      plan_.streams = true;
    } else {
      want_fetched(step.out, program_.rows.num_entries, row_bytes);
    }
    append(step, true, width);
  }

  // Gives the step a new slot of `width` elements to write, and returns its place.
  Place add_step(int value, Step step, int32_t width, int64_t cost = 0) {
    const bool varies = values_[value].varies;
    // A narrow value has a row for each entry even so, for the sake of flat steps.
    const bool has_one_row = !varies && is_wide(width);
    step.out = {.stride = has_one_row ? 0 : width * element_,
                .slot = static_cast<int>(slots_.size())};
    step.is_flat &= !has_one_row;
    slots_.push_back({width * element_, has_one_row, !varies});
    append(step, varies, greater<int64_t>(cost, width));
    return step.out;
  }

  void append(const Step& step, bool varies, int64_t cost) {
    if (!varies) return plan_.setup.push_back(step);
    for (const Place& place : {step.out, step.inputs[0], step.inputs[1], step.inputs[2]}) {
      if (place.slot != Place::kNoSlot) slots_[place.slot].last_use = std::ssize(plan_.steps);
    }
    plan_.steps.push_back(step);
    plan_.work_per_entry += 1 + cost / 4;
    fetch_shares_.push_back(step.is_flat || step.length == 1 ? 0 : cost);
  }

  void want_fetched(const Place& rows, int64_t num_rows, int64_t row_bytes) {
    if (rows.access != kByRow) operand_bytes_ += row_bytes;
    // The hardware follows rows in their order, unless a block reads many lines of them at once.
    if (rows.access == kByRow || (rows.access == kByEntry && row_bytes < kCacheLine)) return;
    if (rows.stride == 0 || num_rows <= kPrivateCacheBytes / rows.stride) return;
    plan_.fetches_by_entry |= rows.access == kByEntry;
    operand_bytes_ += row_bytes;
    // Rows start at multiples of `alignment`, so none starts later than this in its first line.
    const auto bits = reinterpret_cast<uintptr_t>(rows.data) | rows.stride | kCacheLine;
    const int64_t latest = kCacheLine - (int64_t{1} << std::countr_zero(bits));
    const int64_t lines = lesser(ceil_div(latest + row_bytes, kCacheLine), kMostFetchedLines);
    wanted_.push_back(
        {rows.data, rows.stride, staged_at(rows.access), static_cast<int32_t>(lines)});
  }

  // Whether one loop reads the operands' rows, which then need not wait in L1 for another.
  bool is_one_pass() const {
    if (plan_.steps.size() != 1) return false;
    const auto width = static_cast<uint32_t>(plan_.steps[0].length);
    return std::has_single_bit(width) && width <= kLongestTile * kernels_.lanes;
  }

  void lay_out_frame() {
    // Slots are in the order of their first steps. One takes over the memory of the first that is
    // as wide and was last read before that step, so no step writes where it reads.
    std::vector<int64_t> first_use(slots_.size());
    for (int64_t i = std::ssize(plan_.steps) - 1; i >= 0; --i) {
      if (const int slot = plan_.steps[i].out.slot; slot != Place::kNoSlot) first_use[slot] = i;
    }
    std::vector<Slot> memories;
    std::vector<int64_t> memory_of;
    int64_t entry_bytes = 0;
    for (const Slot& slot : slots_) {
      const auto free = std::ranges::find_if(memories, [&](const Slot& memory) {
        return !slot.is_kept && !memory.is_kept && memory.row_bytes >= slot.row_bytes &&
               memory.last_use < first_use[memory_of.size()];
      });
      memory_of.push_back(free - memories.begin());
      if (free != memories.end()) {
        free->last_use = slot.last_use;
      } else {
        memories.push_back(slot);
        entry_bytes += slot.has_one_row ? 0 : slot.row_bytes;
      }
    }

    const int64_t shortest = clamped<int64_t>(kLargestFrame / (entry_bytes + 1), 1, kShortestBlock);
    const int64_t fitting = kBlockBytes / (entry_bytes + (is_one_pass() ? 0 : operand_bytes_) + 1);
    plan_.block_size = clamped(fitting / kShortestBlock * kShortestBlock, shortest, kLongestBlock);
    for (Slot& memory : memories) {
      memory.offset = plan_.frame_bytes;
      // Flat steps end in a whole register, for which this leaves room.
      plan_.frame_bytes +=
          whole_lines(memory.row_bytes * (memory.has_one_row ? 1 : plan_.block_size));
    }
    for (std::vector<Step>* steps : {&plan_.setup, &plan_.steps}) {
      for (Step& step : *steps) {
        for (Place* place : {&step.out, &step.inputs[0], &step.inputs[1], &step.inputs[2]}) {
          if (place->slot != Place::kNoSlot)
            place->offset += memories[memory_of[place->slot]].offset;
        }
      }
    }
  }

  // A burst of prefetches would stall until most had arrived, so each step takes a share of the
  // lines that goes with its time.
  void share_out_fetches() {
    int64_t lines_left = 0;
    int64_t shares_left = 0;
    for (const Fetch& fetch : wanted_) lines_left += fetch.num_lines;
    for (const int64_t share : fetch_shares_) shares_left += share;
    if (lines_left == 0) return;
    const int64_t needed = is_one_pass() ? ceil_div(Prefetching{}.lines_in_flight, lines_left)
                                         : plan_.block_size + ceil_div(kSpareLines, lines_left);
    const int64_t distance = lesser(needed, kLookahead);
    plan_.fetches.reserve(lines_left);
    auto next = wanted_.begin();
    for (size_t i = 0; i < plan_.steps.size() && shares_left > 0; ++i) {
      Step& step = plan_.steps[i];
      int64_t lines = (lines_left * fetch_shares_[i] + shares_left / 2) / shares_left;
      lines_left -= lines;
      shares_left -= fetch_shares_[i];
      step.fetches = plan_.fetches.data() + plan_.fetches.size();
      for (; lines > 0; ++step.num_fetches) {
        const auto taken =
            static_cast<int32_t>(std::min<int64_t>({lines, next->num_lines, Fetch::kMostLines}));
        plan_.fetches.push_back({next->data, next->stride, next->ahead + distance, taken});
        lines -= taken;
        next->data += taken * kCacheLine;
        next->num_lines -= taken;
        if (next->num_lines == 0) ++next;
      }
    }
  }

  const MessageProgram& program_;
  const ProgramKernels& kernels_;
  int64_t element_;
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<Fetch> wanted_;
  std::vector<int64_t> fetch_shares_;  // by step
  int64_t operand_bytes_ = 0;          // that an entry keeps in L1
  ProgramPlan plan_;
};

}  // namespace

ProgramPlan plan_program(const MessageProgram& program, const ProgramKernels& kernels) {
  return Planner(program, kernels).plan();
}

}  // namespace fastsparse::cpu
