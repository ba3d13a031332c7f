// Plans a program: the steps of its values, those of its results, and then their order, their frame
// and their fetches.
#include "cpu/messages/program_plan.h"

#include <span>
#include <utility>

#include "cpu/messages/program_fetches.h"
#include "cpu/messages/program_frame.h"
#include "cpu/messages/program_order.h"
#include "cpu/messages/program_values.h"

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

constexpr int64_t kStreamedBytes = int64_t{8} << 20;

class Planner {
 public:
  Planner(Context& context, const MessageProgram& program, const ProgramKernels& kernels)
      : program_(program),
        kernels_(kernels),
        element_(element_bytes(program.dtype)),
        is_serial_(context.num_threads() == 1),
        values_(context, program, kernels, plan_) {}

  ProgramPlan plan() && {
    for (const ProgramResult& result : std::span(program_.results, program_.num_results)) {
      plan_.offsets.push_back(add_result(result));
    }
    drop_unused_steps(plan_, std::ssize(values_.slots()));
    order_steps(plan_.steps, values_.slots());
    for (Step& step : plan_.steps) {
      plan_.work_per_entry += 1 + step.cost / 4;
      if (step.run == kernels_.moves.defer) step.out.stride = plan_.deferred_bytes;
    }
    const bool is_one_pass = this->is_one_pass();
    lay_out_frame(plan_, values_.slots(), is_one_pass ? 0 : values_.operand_bytes(),
                  program_.rows.num_entries);
    plan_.fetches =
        share_out_fetches(values_.wanted(), plan_.steps, is_one_pass ? 0 : plan_.block_size);
    return std::move(plan_);
  }

 private:
  int32_t width_of(int value) const { return values_.at(value).width; }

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
    const int32_t width = width_of(result.value);
    const bool is_total = result.access == kWhole;
    Step step{.out = {.data = bytes_of(result.out), .stride = width * element_},
              .length = width,
              .is_flat = !values_.is_wide(width),
              .is_total = is_total,
              .state_offset = reserve(is_total ? plan_.total_bytes : plan_.state_bytes, width)};
    if (result.kind == Kind::kSum) {
      step.run = kernels_.reductions
                     .sum[static_cast<int>(values_.read_term(result.value, width, true, step))];
    } else {
      step.run = result.kind == Kind::kMin ? kernels_.reductions.min : kernels_.reductions.max;
      step.inputs[0] = values_.packed_place_of(result.value);
    }
    values_.append(step, true, width);
    return step.state_offset;
  }

  int64_t add_outer(const ProgramResult& result) {
    int first = result.value;
    int second = result.other;
    const auto runs = static_cast<int32_t>(width_of(first) / result.num_rows);
    if (is_outer_transposed(result.num_rows, width_of(second) / runs, kernels_)) {
      std::swap(first, second);
    }
    if (width_of(first) == 1 && width_of(second) % kernels_.lanes == 0) {
      return add_scaled_total(first, second);
    }
    Step step{.run = kernels_.products.outer,
              .inputs = {values_.staggered_place_of(first), values_.place_of(second)},
              .length = width_of(first) / runs,
              .runs = runs,
              .columns = width_of(second) / runs};
    step.state_offset =
        reserve(plan_.total_bytes, size_in_panels(step.length, step.columns, kernels_));
    values_.append(step, true, cost_of_product(step));
    return step.state_offset;
  }

  // An outer product of one row, whose panels are that row itself.
  int64_t add_scaled_total(int factor, int value) {
    const int32_t width = width_of(value);
    const Step step{.run = kernels_.reductions.sum[static_cast<int>(Term::kScaled)],
                    .inputs = {values_.place_of(value), values_.place_of(factor)},
                    .length = width,
                    .shift = shift_for(width),
                    .is_total = true,
                    .state_offset = reserve(plan_.total_bytes, width)};
    values_.append(step, true, width);
    return step.state_offset;
  }

  // A single thread meets the entries in their order, so it need not defer the additions.
  int64_t add_sum_by_index(const ProgramResult& result) {
    const int32_t width = width_of(result.value);
    Step step{.inputs = {values_.place_of(result.value)}, .length = width};
    if (is_serial_) {
      step.run = kernels_.reductions.scatter_add;
      step.out = {
          .data = bytes_of(result.out), .stride = width * element_, .access = result.access};
      values_.want_fetched(step.out, result.num_rows, width * element_);
    } else {
      step.run = kernels_.moves.defer;
      step.out.offset = reserve(plan_.deferred_bytes, width);
    }
    values_.append(step, true, width);
    return step.out.offset;
  }

  void add_store(const ProgramResult& result) {
    const int32_t width = width_of(result.value);
    const int64_t row_bytes = width * element_bytes(result.dtype);
    const Place input = values_.place_of(result.value);
    Step step{.run = kernels_.moves.store[static_cast<int>(result.dtype)],
              .out = {.data = bytes_of(result.out), .stride = row_bytes, .access = result.access},
              .inputs = {input},
              .length = width,
              .is_flat = result.access == kByEntry && values_.is_packed(input, width)};
    if (auto product =
            result.dtype == program_.dtype ? values_.take_product(result.value) : std::nullopt) {
      product->out = step.out;
      values_.want_fetched(step.out, program_.rows.num_entries, row_bytes);
      return values_.append(*product, true, cost_of_product(*product));
    }
    if (result.dtype == program_.dtype && program_.rows.num_entries >= kStreamedBytes / row_bytes &&
        (reinterpret_cast<uintptr_t>(result.out) | row_bytes) % kCacheLine == 0) {
      step.run = kernels_.moves.stream;
      plan_.streams = true;
    } else {
      values_.want_fetched(step.out, program_.rows.num_entries, row_bytes);
    }
    values_.append(step, true, width);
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
  ProgramPlan plan_;
  ValueSteps values_;
};

}  // namespace

ProgramPlan plan_program(Context& context, const MessageProgram& program,
                         const ProgramKernels& kernels) {
  return Planner(context, program, kernels).plan();
}

}  // namespace fastsparse::cpu
