#include "cpu/messages/program_values.h"

#include <span>

#include "cpu/messages/program_fetches.h"

namespace fastsparse::cpu {
namespace {

// Rows that lie a multiple of this apart share a few sets of L1.
constexpr int64_t kConflictingStride = 1 << 10;

// Relative to an addition.
int64_t cost_of(Opcode opcode) {
  return (Opcode::kSqrt <= opcode && opcode <= Opcode::kErf) || opcode == Opcode::kPow ? 5 : 1;
}

}  // namespace

ValueSteps::ValueSteps(Context& context, const MessageProgram& program,
                       const ProgramKernels& kernels, ProgramPlan& plan)
    : program_(program),
      kernels_(kernels),
      plan_(plan),
      element_(element_bytes(program.dtype)),
      matrices_(context, program.dtype, kernels),
      values_(program.num_instructions) {
  count_uses();
  plan_.steps.reserve(program.num_instructions + program.num_results);
  slots_.reserve(program.num_instructions);
  for (int value = 0; value < program.num_instructions; ++value)
    values_[value].place = compute(value);
}

void ValueSteps::count_uses() {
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
    if (result.kind == ProgramResult::Kind::kOuter) ++values_[result.other].uses;
  }
}

Place ValueSteps::packed_place_of(int value) {
  const Place place = place_of(value);
  const int32_t width = at(value).width;
  if (is_wide(width) || is_packed(place, width)) return place;
  return values_[value].place = convert(value, place, program_.dtype);
}

Place ValueSteps::staggered_place_of(int value) {
  const Place place = place_of(value);
  if (place.stride == 0 || place.stride % kConflictingStride != 0) return place;
  const int32_t width = at(value).width;
  return add_step(value, copy_of(place, 1, width, width, width),
                  width + static_cast<int32_t>(kCacheLine / element_));
}

bool ValueSteps::is_packed(const Place& place, int64_t width) const {
  return place.slot != Place::kNoSlot && place.stride == width * element_;
}

Place ValueSteps::convert(int value, const Place& from, DType dtype) {
  const int32_t width = at(value).width;
  const bool is_flat = from.access == kByEntry && from.stride == width * element_bytes(dtype);
  const StepFn run = kernels_.moves.load[static_cast<int>(dtype)];
  return add_step(value, {.run = run, .inputs = {from}, .length = width, .is_flat = is_flat},
                  width);
}

Place ValueSteps::compute(int value) {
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

Step ValueSteps::copy_of(const Place& from, int32_t runs, int32_t length, int32_t input_pitch,
                         int32_t out_pitch) const {
  return {.run = kernels_.moves.copy,
          .inputs = {from},
          .length = length,
          .runs = runs,
          .input_pitch = input_pitch,
          .out_pitch = out_pitch};
}

Place ValueSteps::load(int value) {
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

Place ValueSteps::expand(int value, const Place& input, int32_t p, int32_t q) {
  if (p == 1) return input;
  const int32_t width = at(value).width;
  Step step = copy_of(input, width / (p * q), q, q, p * q);
  step.repeats = p;
  if (q == 1)
    step = {.run = kernels_.moves.spread, .inputs = {input}, .length = p, .runs = width / p};
  return add_step(value, step, width);
}

Place ValueSteps::sum(int value, int32_t p, int32_t q) {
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

Step ValueSteps::product(int value) {
  const auto [operand, q, r] = at(value).parameters;
  return {.run = takes_dots(q, r, kernels_) ? kernels_.products.dots : kernels_.products.product[0],
          .inputs = {place_of(at(value).inputs[0]), {matrices_.of(program_.operands[operand], r)}},
          .length = q,
          .runs = at(value).width / r,
          .columns = r};
}

Place ValueSteps::add_product(int value, const Step& step) {
  return add_step(value, step, at(value).width, cost_of_product(step));
}

// Whether its only reader may take it over.
bool ValueSteps::is_private_product(int value) const {
  return at(value).opcode == Opcode::kProduct && is_wide(at(value).parameters[2]) &&
         values_[value].uses == 1 && values_[value].varies;
}

// The value as one step, if it adds something to a private product.
std::optional<Step> ValueSteps::product_and_addition(int value) {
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

std::optional<Step> ValueSteps::take_product(int value) {
  if (values_[value].uses > 1) return std::nullopt;
  return is_private_product(value) ? product(value) : product_and_addition(value);
}

Place ValueSteps::elementwise(int value) {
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
  if (step.is_flat || width % kernels_.lanes == 0) {
    const bool is_scaled = step.run == kernels_.elementwise.scale;
    step.overwritable = !is_scaled ? 3 : step.inputs[0].slot != step.inputs[1].slot ? 1 : 0;
  }
  return add_step(value, step, width, width * cost_of(instruction.opcode));
}

// Reads a multiplication as a scaled one, if a factor is an expansion that is constant in each
// register.
bool ValueSteps::read_scaled(const Instruction& mul, Step& step) {
  for (const int side : {0, 1}) {
    const Instruction& factor = at(mul.inputs[side]);
    if (factor.opcode != Opcode::kExpand || factor.parameters[1] != 1) continue;
    const auto run = static_cast<uint32_t>(factor.parameters[0]);
    const bool is_scalar = factor.parameters[0] == factor.width;
    if (!is_wide(run) || !(is_scalar || std::has_single_bit(run))) continue;
    step.inputs[0] = place_of(mul.inputs[1 - side]);
    step.inputs[1] = place_of(factor.inputs[0]);
    step.shift = shift_for(run);
    return true;
  }
  return false;
}

Term ValueSteps::read_term(int value, int32_t length, bool over_rows, Step& step) {
  const Instruction& mul = at(value);
  if (mul.opcode != Opcode::kMul || values_[value].uses > 1 || !is_wide(length)) {
    step.inputs[0] = over_rows ? packed_place_of(value) : place_of(value);
    return Term::kValue;
  }
  if (over_rows && read_scaled(mul, step)) return Term::kScaled;
  for (const int i : {0, 1}) step.inputs[i] = place_of(mul.inputs[i]);
  return Term::kProduct;
}

// Gives the step a new slot of `width` elements to write, and returns its place.
Place ValueSteps::add_step(int value, Step step, int32_t width, int64_t cost) {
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

void ValueSteps::append(Step step, bool varies, int64_t cost) {
  step.cost = cost;
  (varies ? plan_.steps : plan_.setup).push_back(step);
}

void ValueSteps::want_fetched(const Place& rows, int64_t num_rows, int64_t row_bytes) {
  if (rows.access != kByRow) operand_bytes_ += row_bytes;
  // The hardware follows rows in their order, unless a block reads many lines of them at once.
  if (rows.access == kByRow || (rows.access == kByEntry && row_bytes < kCacheLine)) return;
  if (rows.stride == 0 || num_rows <= kPrivateCacheBytes / rows.stride) return;
  plan_.fetches_by_entry |= rows.access == kByEntry;
  operand_bytes_ += row_bytes;
  wanted_.push_back(fetch_of(rows, row_bytes));
}

}  // namespace fastsparse::cpu
