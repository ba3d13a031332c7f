// Unless a test is about a function's accuracy, operands are small whole numbers, so that sums are
// exact in any order.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "program_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

// The most that every device takes.
constexpr size_t kMostInstructions = 160;

class MessageProgramTest : public ProgramTest {};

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

// A step may write over an input that dies, but not over a factor that it has yet to read.
TEST_P(MessageProgramTest, AFactorIsASliceOfAValueAsWideAsTheResult) {
  for (const int width : {64, 72, 256}) {
    for (const int first : {0, 5}) {
      start(small_pattern());
      const auto computed = [&] { return apply(kNeg, load(kByCol, width)); };
      const auto factor_in = [&](int a) { return expand(slice(a, width, 1, first), width, 1); };
      store(apply(kMul, load(kByRow, width), factor_in(computed())));
      const int both = computed();
      store(apply(kMul, both, factor_in(both)));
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
    const int term = apply(kMul, x, apply(kTanh, x));
    store(sum(term, kWidth / 2, 1));
    store(slice(message(x), kWidth, 3, kWidth - 3));
    store(message(slice(x, kWidth, 3, kWidth - 3)));
    if (keeps_product) store(term);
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
  while (2 * terms.size() < kMostInstructions) {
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
