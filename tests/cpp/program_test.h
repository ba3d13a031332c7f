// Builds message programs, and computes their results serially in double.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernel_test.h"

namespace fastsparse::test {

using Kind = ProgramResult::Kind;

inline constexpr std::array kProgramTypes{DType::kFloat32, DType::kFloat64};
inline constexpr Access kByCol = 0;
inline constexpr Access kByOrder = 1;

inline double applied(Opcode opcode, double a, double b, double c) {
  using enum Opcode;
  const bool has_nan = std::isnan(a) || std::isnan(b);
  // clang-format off
  switch (opcode) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kFloor: return std::floor(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTanh: return std::tanh(a);
    case kSigmoid: return 1 / (1 + std::exp(-a));
    case kErf: return std::erf(a);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kPow: return std::pow(a, b);
    case kMinimum: return has_nan ? NAN : std::min(a, b);
    case kMaximum: return has_nan ? NAN : std::max(a, b);
    case kLess: return a < b ? 1 : 0;
    case kLessEqual: return a <= b ? 1 : 0;
    case kEqual: return a == b ? 1 : 0;
    default: return a <= 0 ? c : b;
  }
  // clang-format on
}

// Element i of an instruction's value, from the values before it.
inline double element_of(const Instruction& instruction, const std::vector<Numbers>& values,
                         int i) {
  using enum Opcode;
  const auto [p, q, r] = instruction.parameters;
  const Numbers& a = values[instruction.inputs[0]];
  const Numbers& b = values[instruction.inputs[1]];
  const Numbers& c = values[instruction.inputs[2]];
  switch (instruction.opcode) {
    case kConstant:
      return instruction.constant;
    case kExpand:
      return a[i / (p * q) * q + i % q];
    case kSum: {
      double sum = 0;
      for (int k = 0; k < p; ++k) sum += a[(i / q * p + k) * q + i % q];
      return sum;
    }
    case kSlice:
      return a[i / q * p + r + i % q];
    case kConcat:
      return i % (p + q) < p ? a[i / (p + q) * p + i % (p + q)]
                             : b[i / (p + q) * q + i % (p + q) - p];
    default:
      const int count = num_inputs(instruction.opcode);
      return applied(instruction.opcode, a[i], count > 1 ? b[i] : 0, count > 2 ? c[i] : 0);
  }
}

// Builds a program over a pattern, whose indices are its columns and a permutation.
class ProgramTest : public KernelTest {
 protected:
  using enum Opcode;

  void start(const Pattern& pattern, DType dtype = DType::kFloat32) {
    pattern_ = pattern;
    dtype_ = dtype;
    host_indices = {pattern.col, stable_order(random_indices(pattern.num_entries(), 1000))};
    instructions_.clear();
    operands_.clear();
    host_operands_.clear();
    results_.clear();
    outputs.clear();
    indices_are_64_bit = !indices_are_64_bit;
  }

  Pattern small_pattern() { return random_pattern({0, 3, 1, 0, 0, 37, 2, 9, 0}, 11); }

  int add(const Instruction& instruction) {
    instructions_.push_back(instruction);
    return static_cast<int>(instructions_.size()) - 1;
  }

  int width_of(int value) const { return instructions_[value].width; }

  int load(Access access, int width, const Numbers& numbers, DType dtype, int padding = 0) {
    const Array array = upload(dtype, numbers, padding);
    operands_.push_back({array.data, dtype, array.size / (width + padding), width + padding});
    host_operands_.push_back(array.numbers());
    return add({kLoad, width, {}, {static_cast<int>(operands_.size()) - 1, access}});
  }

  int load(Access access, int width, DType dtype, int padding = 0) {
    const int64_t num_rows = access == kByRow   ? pattern_.num_rows()
                             : access == kByCol ? pattern_.num_cols
                             : access == kWhole ? 1
                                                : pattern_.num_entries();
    const int64_t lowest = dtype == DType::kUInt8 ? 0 : -3;
    return load(access, width, random_numbers(num_rows * (width + padding), lowest), dtype,
                padding);
  }

  int load(Access access, int width) { return load(access, width, dtype_); }
  int constant(double number, int width) { return add({kConstant, width, {}, {}, number}); }
  int apply(Opcode opcode, int a, int b = 0, int c = 0) {
    return add({opcode, width_of(a), {a, b, c}});
  }
  int expand(int a, int p, int q) { return add({kExpand, width_of(a) * p, {a}, {p, q}}); }
  int sum(int a, int p, int q) { return add({kSum, width_of(a) / p, {a}, {p, q}}); }
  int slice(int a, int p, int q, int r) {
    return add({kSlice, width_of(a) / p * q, {a}, {p, q, r}});
  }
  int concat(int a, int b, int p, int q) {
    return add({kConcat, width_of(a) + width_of(b), {a, b}, {p, q}});
  }

  // Takes `a` as (n, q). `numbers` holds a matrix, or its transpose, in rows with some padding.
  int product(int a, int q, int r, const Numbers& numbers, DType dtype,
              bool is_transposed = false) {
    const Array array = upload(dtype, numbers, 1);
    const int64_t pitch = array.size / (is_transposed ? r : q);
    operands_.push_back(
        {array.data, dtype, q, is_transposed ? 1 : pitch, is_transposed ? pitch : 1});
    host_operands_.push_back(array.numbers());
    return add(
        {kProduct, width_of(a) / q * r, {a}, {static_cast<int>(operands_.size()) - 1, q, r}});
  }

  int product(int a, int q, int r) {
    return product(a, q, r, random_numbers(int64_t{q} * r, -1, 1), dtype_);
  }

  void reduce(int value, Kind kind = Kind::kSum) {
    outputs.push_back(empty(dtype_, pattern_.num_rows() * width_of(value)));
    results_.push_back({value, kind, kByRow, dtype_, outputs.back().data});
  }

  void sum_by(int value, Access access, int64_t num_rows = 1) {
    outputs.push_back(empty(dtype_, num_rows * width_of(value)));
    results_.push_back({value, Kind::kSum, access, dtype_, outputs.back().data, 0, num_rows});
  }

  // Takes `a` as (n, p).
  void outer(int a, int b, int p) {
    outputs.push_back(empty(dtype_, int64_t{p} * width_of(b) / (width_of(a) / p)));
    results_.push_back({a, Kind::kOuter, kWhole, dtype_, outputs.back().data, b, p});
  }

  void store(int value, Access access, DType dtype) {
    outputs.push_back(empty(dtype, pattern_.num_entries() * width_of(value)));
    results_.push_back({value, Kind::kStore, access, dtype, outputs.back().data});
  }

  void store(int value, Access access = kByEntry) { store(value, access, dtype_); }

  void take_every_result(int value) {
    for (const Kind kind : {Kind::kSum, Kind::kMin, Kind::kMax}) reduce(value, kind);
    for (const Access access : {kByEntry, kByOrder}) store(value, access);
  }

  MessageProgram problem() {
    indices_ = {upload(host_indices[kByCol], "col"), upload(host_indices[kByOrder], "order")};
    return {.dtype = dtype_,
            .rows = {upload(pattern_.rowptr, "rowptr"),
                     {},
                     pattern_.num_rows(),
                     pattern_.num_entries(),
                     pattern_.num_entries()},
            .instructions = instructions_.data(),
            .operands = operands_.data(),
            .indices = indices_.data(),
            .results = results_.data(),
            .num_instructions = static_cast<int>(instructions_.size()),
            .num_operands = static_cast<int>(operands_.size()),
            .num_indices = static_cast<int>(indices_.size()),
            .num_results = static_cast<int>(results_.size())};
  }

  std::vector<Numbers> expected() const {
    std::vector<Numbers> outs;
    for (size_t i = 0; i < results_.size(); ++i) {
      const Kind kind = results_[i].kind;
      outs.emplace_back(outputs[i].size, kind == Kind::kMin   ? HUGE_VAL
                                         : kind == Kind::kMax ? -HUGE_VAL
                                                              : 0);
    }
    for (int64_t row = 0; row < pattern_.num_rows(); ++row) {
      for (int64_t entry = pattern_.rowptr[row]; entry < pattern_.rowptr[row + 1]; ++entry) {
        const std::vector<Numbers> values = values_at(row, entry);
        for (size_t i = 0; i < results_.size(); ++i) {
          const ProgramResult& result = results_[i];
          if (result.kind == Kind::kOuter) {
            add_outer(values[result.value], values[result.other], result.num_rows, outs[i]);
            continue;
          }
          const Opcode join = result.kind == Kind::kMin   ? kMinimum
                              : result.kind == Kind::kMax ? kMaximum
                                                          : kAdd;
          double* out = &outs[i][row_of(result.access, row, entry) * width_of(result.value)];
          for (const double number : values[result.value]) {
            *out = applied(join, *out, number, 0);
            ++out;
          }
        }
      }
    }
    return outs;
  }

  void check(double tolerance = 0) {
    run(problem());
    const std::vector<Numbers> outs = expected();
    for (size_t i = 0; i < outs.size(); ++i) {
      EXPECT_TRUE(matches(outputs[i], outs[i], tolerance))
          << "result " << i << " of width " << width_of(results_[i].value) << ", dtype "
          << static_cast<int>(dtype_);
    }
  }

  std::vector<Indices> host_indices;
  std::vector<Array> outputs;

 private:
  static void add_outer(const Numbers& a, const Numbers& b, int64_t p, Numbers& out) {
    const int64_t q = std::ssize(out) / p;
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      for (int64_t j = 0; j < q; ++j) out[i % p * q + j] += a[i] * b[i / p * q + j];
    }
  }

  double element_of_product(const Instruction& product, const Numbers& a, int64_t i) const {
    const auto [operand, q, r] = product.parameters;
    const ProgramOperand& matrix = operands_[operand];
    double sum = 0;
    for (int64_t k = 0; k < q; ++k) {
      sum += a[i / r * q + k] *
             host_operands_[operand][k * matrix.row_stride + i % r * matrix.column_stride];
    }
    return sum;
  }

  int64_t row_of(Access access, int64_t row, int64_t entry) const {
    if (access >= 0) return host_indices[access][entry];
    return access == kByRow ? row : access == kByEntry ? entry : 0;
  }

  std::vector<Numbers> values_at(int64_t row, int64_t entry) const {
    std::vector<Numbers> values(instructions_.size());
    for (size_t value = 0; value < values.size(); ++value) {
      const Instruction& instruction = instructions_[value];
      values[value].resize(instruction.width);
      if (instruction.opcode == kLoad) {
        const int operand = instruction.parameters[0];
        const int64_t first =
            row_of(instruction.parameters[1], row, entry) * operands_[operand].row_stride;
        std::copy_n(&host_operands_[operand][first], instruction.width, values[value].begin());
        continue;
      }
      for (int i = 0; i < instruction.width; ++i) {
        values[value][i] = instruction.opcode == kProduct
                               ? element_of_product(instruction, values[instruction.inputs[0]], i)
                               : element_of(instruction, values, i);
      }
    }
    return values;
  }

  Pattern pattern_;
  DType dtype_ = DType::kFloat32;
  std::vector<Instruction> instructions_;
  std::vector<ProgramOperand> operands_;
  std::vector<Numbers> host_operands_;
  std::vector<IndexArray> indices_;
  std::vector<ProgramResult> results_;
};

}  // namespace fastsparse::test
