#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "cpu/messages/program_matrices.h"
#include "cpu/messages/program_plan.h"

namespace fastsparse::cpu {

inline std::byte* bytes_of(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

// Step::shift, where each factor scales a run of this length.
inline int32_t shift_for(uint32_t run) {
  return static_cast<int32_t>(std::bit_width(run - 1));
}

// Two multiply-adds take the time of an addition that passes through the frame.
inline int64_t cost_of_product(const Step& step) {
  return int64_t{step.runs} * step.length * step.columns / 2;
}

// Adds to a plan the steps that compute each instruction's value. A step may take over the work of
// an earlier one, which is left for `drop_unused_steps`.
class ValueSteps {
 public:
  ValueSteps(Context& context, const MessageProgram& program, const ProgramKernels& kernels,
             ProgramPlan& plan);

  const Instruction& at(int value) const { return program_.instructions[value]; }
  bool is_wide(int64_t width) const { return width >= kernels_.lanes; }
  Place place_of(int value) const { return values_[value].place; }
  // The same, but a narrow value lies in the frame, row after row.
  Place packed_place_of(int value);
  // The same, but a column of the value fits in L1.
  Place staggered_place_of(int value);
  bool is_packed(const Place& place, int64_t width) const;
  // Gives a sum its inputs. It takes over a multiplication that nothing else needs.
  Term read_term(int value, int32_t length, bool over_rows, Step& step);
  // A step without a place to write, if the value is a product that its only reader may take over.
  std::optional<Step> take_product(int value);
  void append(Step step, bool varies, int64_t cost);
  void want_fetched(const Place& rows, int64_t num_rows, int64_t row_bytes);

  const std::vector<Slot>& slots() const { return slots_; }
  const std::vector<Fetch>& wanted() const { return wanted_; }
  int64_t operand_bytes() const { return operand_bytes_; }

 private:
  struct Value {
    bool varies = false;
    int uses = 0;
    Place place;
  };

  void count_uses();
  Place convert(int value, const Place& from, DType dtype);
  Place compute(int value);
  Step copy_of(const Place& from, int32_t runs, int32_t length, int32_t input_pitch,
               int32_t out_pitch) const;
  Place load(int value);
  Place expand(int value, const Place& input, int32_t p, int32_t q);
  Place sum(int value, int32_t p, int32_t q);
  Step product(int value);
  Place add_product(int value, const Step& step);
  bool is_private_product(int value) const;
  std::optional<Step> product_and_addition(int value);
  Place elementwise(int value);
  bool read_scaled(const Instruction& mul, Step& step);
  Place add_step(int value, Step step, int32_t width, int64_t cost = 0);

  const MessageProgram& program_;
  const ProgramKernels& kernels_;
  ProgramPlan& plan_;
  int64_t element_;
  PackedMatrices matrices_;
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<Fetch> wanted_;
  int64_t operand_bytes_ = 0;  // that an entry keeps in L1
};

}  // namespace fastsparse::cpu
