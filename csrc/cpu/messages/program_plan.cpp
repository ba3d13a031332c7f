// Chooses the steps for each instruction and result. A step may take over the work of an earlier
// one, which is then dropped with the others that no result needs.
#include "cpu/messages/program_plan.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "cpu/messages/program_fetches.h"
#include "cpu/messages/program_frame.h"
#include "cpu/messages/program_matrices.h"
#include "cpu/messages/program_order.h"

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

// Rows that lie a multiple of this apart share a few sets of L1.
constexpr int64_t kConflictingStride = 1 << 10;
constexpr int64_t kStreamedBytes = int64_t{8} << 20;

std::byte* bytes_of(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

// Step::shift, where each factor scales a run of this length.
int32_t shift_for(uint32_t run) {
  return static_cast<int32_t>(std::bit_width(run - 1));
}

// Relative to an addition.
int64_t cost_of(Opcode opcode) {
  return (Opcode::kSqrt <= opcode && opcode <= Opcode::kErf) || opcode == Opcode::kPow ? 5 : 1;
}

class Planner {
 public:
  Planner(Context& context, const MessageProgram& program, const ProgramKernels& kernels)
      : program_(program),
        kernels_(kernels),
        element_(element_bytes(program.dtype)),
        is_serial_(context.num_threads() == 1),
        matrices_(context, program.dtype, kernels),
        values_(program.num_instructions) {}

  ProgramPlan plan() && {
    count_uses();
    plan_.steps.reserve(program_.num_instructions + program_.num_results);
    slots_.reserve(program_.num_instructions);
    for (int value = 0; value < program_.num_instructions; ++value) {
      values_[value].place = compute(value);
    }
    for (const ProgramResult& result : std::span(program_.results, program_.num_results)) {
      plan_.offsets.push_back(add_result(result));
    }
    drop_unused_steps(plan_, std::ssize(slots_));
    order_steps(plan_.steps, slots_);
    for (Step& step : plan_.steps) {
      plan_.work_per_entry += 1 + step.cost / 4;
      if (step.run == kernels_.moves.defer) step.out.stride = plan_.deferred_bytes;
    }
    const bool is_one_pass = this->is_one_pass();
    lay_out_frame(plan_, slots_, is_one_pass ? 0 : operand_bytes_, program_.rows.num_entries);
    plan_.fetches = share_out_fetches(wanted_, plan_.steps, is_one_pass ? 0 : plan_.block_size);
    return std::move(plan_);
  }

 private:
  struct Value {
    bool varies = false;
    int uses = 0;
    Place place;
  };

  void count_uses() {
    for (int value = 0; value < program_.num_instructions; ++value) {
      const Instruction& instruction = at(value);
      bool varies = instruction.opcode == Opcode::kLoad && instruction.parameters[1] != kWhole;
      for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
        varies |= values_[instruction.inputs[i]].varies;
        ++values_[instruction.inputs[i]].uses;
      }
      values_[value].varies = varies;
    }
    for (const ProgramResult& result : std::span(program_.results, program_.num_results)) {
      ++values_[result.value].uses;
      if (result.kind == Kind::kOuter) ++values_[result.other].uses;
    }
  }

  const Instruction& at(int value) const { return program_.instructions[value]; }
  bool is_wide(int64_t width) const { return width >= kernels_.lanes; }

  Place place_of(int value) const { return values_[value].place; }

  // The same, but a narrow value lies in the frame, row after row.
  Place packed_place_of(int value) {
    const Place place = place_of(value);
    const int32_t width = at(value).width;
    if (is_wide(width) || is_packed(place, width)) return place;
    return values_[value].place = convert(value, place, program_.dtype);
  }

  // The same, but a column of the value fits in L1.
  Place staggered_place_of(int value) {
    const Place place = place_of(value);
    if (place.stride == 0 || place.stride % kConflictingStride != 0) return place;
    const int32_t width = at(value).width;
    return add_step(value, copy_of(place, 1, width, width, width),
                    width + static_cast<int32_t>(kCacheLine / element_));
  }

  bool is_packed(const Place& place, int64_t width) const {
    return place.slot != Place::kNoSlot && place.stride == width * element_;
  }

  Place convert(int value, const Place& from, DType dtype) {
    const int32_t width = at(value).width;
    const bool is_flat = from.access == kByEntry && from.stride == width * element_bytes(dtype);
    const StepFn run = kernels_.moves.load[static_cast<int>(dtype)];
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
        const StepFn run = kernels_.moves.load[static_cast<int>(DType::kFloat64)];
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
        right.inputs[1] = both;  // so that it comes after the left part
        append(right, values_[value].varies, width);
        return both;
      }
      case Opcode::kProduct:
        return add_product(value, product(value));
      default:
        return elementwise(value);
    }
  }

  Step copy_of(const Place& from, int32_t runs, int32_t length, int32_t input_pitch,
               int32_t out_pitch) const {
    return {.run = kernels_.moves.copy,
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
    if (q == 1)
      step = {.run = kernels_.moves.spread, .inputs = {input}, .length = p, .runs = width / p};
    return add_step(value, step, width);
  }

  Place sum(int value, int32_t p, int32_t q) {
    const int32_t width = at(value).width;
    const int input = at(value).inputs[0];
    if (p == 1) return place_of(input);
    Step step{.run = kernels_.value_sums.add_runs, .length = q, .runs = width / q, .repeats = p};
    if (q == 1) {
      step.length = p;
      const Term term = read_term(input, p, false, step);
      step.run = kernels_.value_sums.add_within_runs[static_cast<int>(term)];
    } else {
      step.inputs[0] = place_of(input);
    }
    return add_step(value, step, width, at(input).width);
  }

  Step product(int value) {
    const auto [operand, q, r] = at(value).parameters;
    return {
        .run = takes_dots(q, r, kernels_) ? kernels_.products.dots : kernels_.products.product[0],
        .inputs = {place_of(at(value).inputs[0]), {matrices_.of(program_.operands[operand], r)}},
        .length = q,
        .runs = at(value).width / r,
        .columns = r};
  }

  // Two multiply-adds take the time of an addition that passes through the frame.
  static int64_t cost_of_product(const Step& step) {
    return int64_t{step.runs} * step.length * step.columns / 2;
  }

  Place add_product(int value, const Step& step) {
    return add_step(value, step, at(value).width, cost_of_product(step));
  }

  // Whether its only reader may take it over.
  bool is_private_product(int value) const {
    return at(value).opcode == Opcode::kProduct && is_wide(at(value).parameters[2]) &&
           values_[value].uses == 1 && values_[value].varies;
  }

  // The value as one step, if it adds something to a private product.
  std::optional<Step> product_and_addition(int value) {
    const Instruction& addition = at(value);
    for (const int side : {0, 1}) {
      if (addition.opcode != Opcode::kAdd || !is_private_product(addition.inputs[side])) continue;
      Step step = product(addition.inputs[side]);
      step.run = kernels_.products.product[1];
      step.inputs[2] = place_of(addition.inputs[1 - side]);
      return step;
    }
    return std::nullopt;
  }

  Place elementwise(int value) {
    if (const auto step = product_and_addition(value)) return add_product(value, *step);
    const Instruction& instruction = at(value);
    const int32_t width = instruction.width;
    Step step{.run = kernels_.elementwise.scale, .length = width};
    if (instruction.opcode != Opcode::kMul || !read_scaled(instruction, step)) {
      step.run = kernels_.elementwise.by_opcode[static_cast<int>(instruction.opcode)];
      // A slow step goes entry by entry if it can, as it has the time for prefetches.
      step.is_flat = cost_of(instruction.opcode) == 1 || width < 4 * kernels_.lanes;
      for (int i = 0; i < num_inputs(instruction.opcode); ++i) {
        step.inputs[i] = packed_place_of(instruction.inputs[i]);
        step.is_flat &= is_packed(step.inputs[i], width);
      }
    }
    // A last pack that overlaps another would read what that has written, and so could a factor.
    step.may_overwrite =
        (step.is_flat || width % kernels_.lanes == 0) &&
        (step.run != kernels_.elementwise.scale || step.inputs[0].slot != step.inputs[1].slot);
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
      step.shift = shift_for(run);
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

  // Returns the result's place among ProgramPlan::offsets.
  int64_t add_result(const ProgramResult& result) {
    if (result.kind == Kind::kOuter) return add_outer(result);
    if (result.kind != Kind::kStore) {
      return result.access >= 0 ? add_sum_by_index(result) : add_reduction(result);
    }
    add_store(result);
    return 0;
  }

  // Takes room for some elements at the end of an area of `bytes`, and returns where it is.
  int64_t reserve(int64_t& bytes, int64_t count) const {
    return std::exchange(bytes, bytes + whole_lines(count * element_));
  }

  int64_t add_reduction(const ProgramResult& result) {
    const int32_t width = at(result.value).width;
    const bool is_total = result.access == kWhole;
    Step step{.out = {.data = bytes_of(result.out), .stride = width * element_},
              .length = width,
              .is_flat = !is_wide(width),
              .is_total = is_total,
              .state_offset = reserve(is_total ? plan_.total_bytes : plan_.state_bytes, width)};
    if (result.kind == Kind::kSum) {
      step.run =
          kernels_.reductions.sum[static_cast<int>(read_term(result.value, width, true, step))];
    } else {
      step.run = result.kind == Kind::kMin ? kernels_.reductions.min : kernels_.reductions.max;
      step.inputs[0] = packed_place_of(result.value);
    }
    append(step, true, width);
    return step.state_offset;
  }

  int64_t add_outer(const ProgramResult& result) {
    int first = result.value;
    int second = result.other;
    const auto runs = static_cast<int32_t>(at(first).width / result.num_rows);
    if (is_outer_transposed(result.num_rows, at(second).width / runs, kernels_)) {
      std::swap(first, second);
    }
    if (at(first).width == 1 && at(second).width % kernels_.lanes == 0) {
      return add_scaled_total(first, second);
    }
    Step step{.run = kernels_.products.outer,
              .inputs = {staggered_place_of(first), place_of(second)},
              .length = at(first).width / runs,
              .runs = runs,
              .columns = at(second).width / runs};
    step.state_offset =
        reserve(plan_.total_bytes, size_in_panels(step.length, step.columns, kernels_));
    append(step, true, cost_of_product(step));
    return step.state_offset;
  }

  // An outer product of one row, whose panels are that row itself.
  int64_t add_scaled_total(int factor, int value) {
    const int32_t width = at(value).width;
    const Step step{.run = kernels_.reductions.sum[static_cast<int>(Term::kScaled)],
                    .inputs = {place_of(value), place_of(factor)},
                    .length = width,
                    .shift = shift_for(width),
                    .is_total = true,
                    .state_offset = reserve(plan_.total_bytes, width)};
    append(step, true, width);
    return step.state_offset;
  }

  // A single thread meets the entries in their order, so it need not defer the additions.
  int64_t add_sum_by_index(const ProgramResult& result) {
    const int32_t width = at(result.value).width;
    Step step{.inputs = {place_of(result.value)}, .length = width};
    if (is_serial_) {
      step.run = kernels_.reductions.scatter_add;
      step.out = {
          .data = bytes_of(result.out), .stride = width * element_, .access = result.access};
      want_fetched(step.out, result.num_rows, width * element_);
    } else {
      step.run = kernels_.moves.defer;
      step.out.offset = reserve(plan_.deferred_bytes, width);
    }
    append(step, true, width);
    return step.out.offset;
  }

  // Has a product write straight to the result, if nothing else needs its value.
  bool store_from_product(int value, const Place& out) {
    if (values_[value].uses > 1) return false;
    auto step = is_private_product(value) ? product(value) : product_and_addition(value);
    if (!step) return false;
    step->out = out;
    want_fetched(out, program_.rows.num_entries, out.stride);
    append(*step, true, cost_of_product(*step));
    return true;
  }

  void add_store(const ProgramResult& result) {
    const int32_t width = at(result.value).width;
    const int64_t row_bytes = width * element_bytes(result.dtype);
    const Place input = place_of(result.value);
    Step step{.run = kernels_.moves.store[static_cast<int>(result.dtype)],
              .out = {.data = bytes_of(result.out), .stride = row_bytes, .access = result.access},
              .inputs = {input},
              .length = width,
              .is_flat = result.access == kByEntry && is_packed(input, width)};
    if (result.dtype == program_.dtype && store_from_product(result.value, step.out)) return;
    if (result.dtype == program_.dtype && program_.rows.num_entries >= kStreamedBytes / row_bytes &&
        (reinterpret_cast<uintptr_t>(result.out) | row_bytes) % kCacheLine == 0) {
      step.run = kernels_.moves.stream;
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

  void append(Step step, bool varies, int64_t cost) {
    step.cost = cost;
    (varies ? plan_.steps : plan_.setup).push_back(step);
  }

  void want_fetched(const Place& rows, int64_t num_rows, int64_t row_bytes) {
    if (rows.access != kByRow) operand_bytes_ += row_bytes;
    // The hardware follows rows in their order, unless a block reads many lines of them at once.
    if (rows.access == kByRow || (rows.access == kByEntry && row_bytes < kCacheLine)) return;
    if (rows.stride == 0 || num_rows <= kPrivateCacheBytes / rows.stride) return;
    plan_.fetches_by_entry |= rows.access == kByEntry;
    operand_bytes_ += row_bytes;
    wanted_.push_back(fetch_of(rows, row_bytes));
  }

  // Whether one loop reads the operands' rows, which then need not wait in L1 for another.
  bool is_one_pass() const {
    if (plan_.steps.size() != 1 || plan_.steps[0].columns > 0) return false;
    const auto width = static_cast<uint32_t>(plan_.steps[0].length);
    return std::has_single_bit(width) && width <= kLongestTile * kernels_.lanes;
  }

  const MessageProgram& program_;
  const ProgramKernels& kernels_;
  int64_t element_;
  bool is_serial_;
  PackedMatrices matrices_;
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<Fetch> wanted_;
  int64_t operand_bytes_ = 0;  // that an entry keeps in L1
  ProgramPlan plan_;
};

}  // namespace

ProgramPlan plan_program(Context& context, const MessageProgram& program,
                         const ProgramKernels& kernels) {
  return Planner(context, program, kernels).plan();
}

}  // namespace fastsparse::cpu
