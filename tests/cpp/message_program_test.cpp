// Unless a test is about a function's accuracy, operands are small whole numbers, so that sums are
// exact in any order.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;
using Kind = ProgramResult::Kind;
using enum Opcode;

constexpr std::array kProgramTypes{DType::kFloat32, DType::kFloat64};
constexpr Access kByCol = 0;
constexpr Access kByOrder = 1;

double applied(Opcode opcode, double a, double b, double c) {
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
double element_of(const Instruction& instruction, const std::vector<Numbers>& values, int i) {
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
class MessageProgramTest : public KernelTest {
 protected:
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

  void reduce(int value, Kind kind = Kind::kSum) {
    outputs.push_back(empty(dtype_, pattern_.num_rows() * width_of(value)));
    results_.push_back({value, kind, kByRow, dtype_, outputs.back().data});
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
        values[value][i] = element_of(instruction, values, i);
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

TEST_P(MessageProgramTest, EveryAccessResultAndWidth) {
  for (const DType dtype : kProgramTypes) {
    for (const int width : {1, 2, 3, 5, 8, 13, 16, 33, 64, 250}) {
      start(small_pattern(), dtype);
      const int ends = apply(kSub, load(kByRow, width), load(kByCol, width, dtype, 3));
      const int edges = apply(kAdd, load(kByEntry, width), load(kByOrder, width));
      const int shared = apply(kMul, load(kWhole, width), constant(0.5, width));
      take_every_result(apply(kAdd, apply(kMul, ends, shared), edges));
      reduce(apply(kMul, ends, edges));
      take_every_result(shared);
      reduce(load(kByCol, width), Kind::kMax);
      check();
    }
  }
}

TEST_P(MessageProgramTest, EveryTypeOfOperandAndStore) {
  for (const DType dtype : kProgramTypes) {
    for (const int width : {1, 3, 6, 37}) {
      start(small_pattern(), dtype);
      int total = load(kByOrder, width, DType::kUInt8);
      for (const DType type : kFloatingTypes) {
        total = apply(kAdd, total, load(kByCol, width, type, 1));
        total = apply(kSub, total, load(kByEntry, width, type));
        total = apply(kAdd, total, load(kWhole, width, type));
      }
      for (const DType type : kFloatingTypes) {
        for (const Access access : {kByEntry, kByOrder}) store(total, access, type);
      }
      check();
    }
  }
}

TEST_P(MessageProgramTest, MovesData) {
  const std::vector<std::array<int, 3>> shapes{{1, 1, 1},  {1, 3, 1},  {1, 64, 1}, {1, 21, 1},
                                               {4, 16, 1}, {3, 24, 1}, {5, 2, 1},  {2, 7, 1},
                                               {1, 3, 32}, {2, 5, 3},  {3, 2, 19}, {2, 1, 9}};
  for (const DType dtype : kProgramTypes) {
    for (const auto [n, p, q] : shapes) {
      SCOPED_TRACE(testing::Message() << n << " x " << p << " x " << q);
      start(small_pattern(), dtype);
      const int small = load(kByOrder, n * q);
      const int large = load(kByCol, n * p * q);
      const int scaled = apply(kMul, expand(small, p, q), large);
      store(scaled);
      store(sum(scaled, p, q), kByOrder);
      reduce(apply(kMul, large, expand(small, p, q)));
      reduce(apply(kMul, expand(load(kWhole, n * q), p, q), large));
      store(sum(apply(kMul, large, load(kByRow, n * p * q)), p, q));
      store(apply(kAdd, expand(small, p, q), large));
      const int both = concat(small, scaled, q, p * q);
      reduce(both);
      store(apply(kNeg, slice(both, q + p * q, p * q, q - 1)));
      reduce(slice(large, p * q, (p * q + 1) / 2, p * q / 2), Kind::kMin);
      store(concat(constant(2, n * p), load(kWhole, n * q), p, q));
      check();
    }
  }
}

TEST_P(MessageProgramTest, ElementwiseInstructionsOnSpecialNumbers) {
  const Numbers special{0, -0.0, 1, -1, 0.5, -2.5, 3, 0x1p30, HUGE_VAL, -HUGE_VAL, NAN};
  const int count = static_cast<int>(special.size());
  Numbers pairs;
  for (const double number : special) pairs.insert(pairs.end(), count, number);
  for (const DType dtype : kProgramTypes) {
    for (int opcode = static_cast<int>(kNeg); opcode < kNumOpcodes; ++opcode) {
      SCOPED_TRACE(opcode);
      start(random_pattern({count}, 1), dtype);
      const int a = load(kByEntry, count, pairs, dtype);
      const int b = load(kWhole, count, special, dtype);
      store(apply(static_cast<Opcode>(opcode), a, b, constant(7, count)));
      store(apply(static_cast<Opcode>(opcode), b, a, constant(7, count)));
      check(1);
    }
  }
}

TEST_P(MessageProgramTest, FunctionsAreAccurateInFloat32) {
  constexpr int kWidth = 50;
  Numbers numbers;
  for (const int64_t bits : random_indices(100 * kWidth, int64_t{1} << 32)) {
    const double fraction = static_cast<double>(bits) * 0x1p-31 - 1;
    numbers.insert(numbers.end(), {bit_cast<float>(static_cast<uint32_t>(bits)), fraction,
                                   5 * fraction, 110 * fraction, 1e6 * fraction});
  }
  start(random_pattern({std::ssize(numbers) / kWidth}, 1));
  const int x = load(kByEntry, kWidth, numbers, DType::kFloat32);
  constexpr int kFirst = static_cast<int>(kFloor);
  for (int opcode = kFirst; opcode <= static_cast<int>(kErf); ++opcode) {
    store(apply(static_cast<Opcode>(opcode), x));
  }
  run(problem());
  const std::vector<Numbers> outs = expected();
  for (int i = 0; i < std::ssize(outs); ++i) {
    // The denominator of a sigmoid overflows before its value has vanished.
    const double least = kFirst + i == static_cast<int>(kSigmoid) ? 0x1p-126 : 0x1p-149;
    const Numbers actual = outputs[i].numbers();
    for (size_t k = 0; k < actual.size(); ++k) {
      const double want = outs[i][k];
      if (std::isnan(want) ? std::isnan(actual[k]) : actual[k] == static_cast<float>(want))
        continue;
      ASSERT_NEAR(actual[k], want, std::max(3 * 0x1p-23 * std::abs(want), least))
          << "opcode " << kFirst + i << " of " << numbers[k];
    }
  }
}

TEST_P(MessageProgramTest, FunctionsAreExactAtZero) {
  start(random_pattern({1}, 1));
  const int zero = load(kByEntry, 1, {0}, DType::kFloat32);
  for (int opcode = static_cast<int>(kFloor); opcode <= static_cast<int>(kErf); ++opcode) {
    store(apply(static_cast<Opcode>(opcode), zero));
  }
  check();
}

// The gradient of a maximum relies on this.
TEST_P(MessageProgramTest, AnInstructionGivesTheSameBitsEverywhere) {
  constexpr int kWidth = 42;
  const Pattern pattern = small_pattern();
  Numbers fractions = random_numbers(pattern.num_entries() * kWidth, -3000, 3000);
  for (double& number : fractions) number /= 997;
  std::vector<Numbers> seen;
  for (const bool keeps_product : {false, true}) {
    start(pattern);
    const int x = load(kByEntry, kWidth, fractions, DType::kFloat32);
    const auto message = [&](int a) { return apply(kAdd, apply(kMul, a, apply(kSigmoid, a)), a); };
    const int product = apply(kMul, x, apply(kTanh, x));
    store(sum(product, kWidth / 2, 1));
    store(slice(message(x), kWidth, 3, kWidth - 3));
    store(message(slice(x, kWidth, 3, kWidth - 3)));
    if (keeps_product) store(product);
    run(problem());
    EXPECT_EQ(outputs[1].numbers(), outputs[2].numbers());
    seen.push_back(outputs[0].numbers());
  }
  EXPECT_EQ(seen[0], seen[1]);
}

TEST_P(MessageProgramTest, LongRowsAndEmptyPatterns) {
  for (const Pattern& pattern :
       {skewed_pattern(), random_pattern({9000}, 5), Pattern{}, Pattern{{0, 0, 0}, {}, 0}}) {
    for (const int width : {1, 19}) {
      start(pattern);
      const int x = load(kByCol, width);
      take_every_result(apply(kAdd, apply(kMul, x, load(kByRow, width)), load(kByOrder, width)));
      reduce(apply(kMul, x, expand(load(kByEntry, 1), width, 1)));
      check();
    }
  }
}

TEST_P(MessageProgramTest, OneNanMakesAnExtremumNan) {
  for (const int width : {1, 17}) {
    start(random_pattern({3, 3, 3, 9000, 9000}, 1));
    Numbers numbers = random_numbers(int64_t{18009} * width);
    for (const int64_t entry : {0, 4, 8, 20, 18000}) numbers[entry * width] = NAN;
    take_every_result(load(kByEntry, width, numbers, DType::kFloat32));
    check();
  }
}

TEST_P(MessageProgramTest, TheWidestAndTheLongestPrograms) {
  start(random_pattern({2, 0, 3}, 2));
  const int x = load(kByCol, MessageProgram::kWidest);
  take_every_result(apply(kSub, apply(kAbs, x), apply(kMul, x, x)));
  check();

  // Every term is live until the sum begins.
  start(small_pattern());
  std::vector<int> terms{load(kByCol, 20), load(kByRow, 20)};
  while (2 * terms.size() < 160) {
    terms.push_back(apply(kSub, terms.back(), terms[terms.size() - 2]));
  }
  reduce(std::accumulate(terms.rbegin() + 1, terms.rend(), terms.back(),
                         [&](int total, int term) { return apply(kAdd, total, term); }));
  check();
}

TEST_P(MessageProgramTest, BadIndicesAreReported) {
  const Pattern pattern = small_pattern();
  const auto build = [&](const Pattern& rows) {
    start(rows);
    const int x = load(kByCol, 20);
    reduce(x);
    store(x, kByOrder);
  };
  for (const int64_t value : {int64_t{-1}, pattern.num_entries(), int64_t{INT32_MAX}}) {
    for (const Access access : {kByCol, kByOrder}) {
      build(pattern);
      host_indices[access][40] = value;
      const std::string name = access == kByCol ? "col" : "order";
      EXPECT_THAT(fault_of(problem()), StartsWith(name + "[40] is " + std::to_string(value)));
    }
    Pattern broken = pattern;
    broken.rowptr[3] = value;
    build(broken);
    EXPECT_THAT(fault_of(problem()), StartsWith("rowptr["));
  }

  // An index must suit every operand that it is used on.
  build(pattern);
  reduce(load(kByCol, 1, Numbers(pattern.num_cols - 1), DType::kFloat32));
  std::ranges::fill(host_indices[kByCol], 0);
  host_indices[kByCol][7] = pattern.num_cols - 1;
  EXPECT_THAT(fault_of(problem()), StartsWith("col[7] is 10, outside the valid range [0, 9]"));
}

FS_KERNEL_SUITE(MessageProgramTest);

}  // namespace
}  // namespace fastsparse::test
