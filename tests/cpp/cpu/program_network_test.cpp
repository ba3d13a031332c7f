// What only the CPU's message programs have. Unless a test is about bits, operands are small whole
// numbers, so that sums are exact in any order.
#include <gmock/gmock.h>

#include <numeric>

#include "plain_cpu.h"
#include "program_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

class ProgramNetworkTest : public ProgramTest {
 protected:
  Numbers fractions(int64_t count) {
    Numbers numbers = random_numbers(count, -3000, 3000);
    for (double& number : numbers) number /= 997;
    return numbers;
  }

  // Rows that end before, at and after the end of a chunk, with empty ones there, and a hub.
  Pattern chunked_pattern() {
    return random_pattern({0, 0, 191, 1, 0, 0, 192, 0, 193, 5, 1500, 0, 3, 411, 0, 0}, 23);
  }
};

// Each is (n, q, r).
constexpr std::array<int, 3> kShapes[] = {
    {1, 1, 1},   {3, 3, 3},   {1, 1, 32},  {1, 32, 1},   {1, 1, 21},  {1, 37, 2},
    {3, 19, 3},  {1, 16, 7},  {1, 7, 16},  {2, 8, 17},   {3, 13, 40}, {1, 50, 9},
    {1, 64, 64}, {5, 2, 100}, {1, 5, 113}, {1, 256, 24}, {2, 128, 5}};

TEST_P(ProgramNetworkTest, ProductsOfEveryShape) {
  for (const DType dtype : kProgramTypes) {
    for (const auto [n, q, r] : kShapes) {
      SCOPED_TRACE(testing::Message() << n << " x " << q << " x " << r);
      start(small_pattern(), dtype);
      const int gathered = load(kByCol, n * q, dtype, 3);
      const int computed = apply(kSub, gathered, load(kByRow, n * q));
      take_every_result(product(gathered, q, r));
      store(product(computed, q, r), kByOrder);
      store(apply(kAdd, product(computed, q, r), load(kWhole, n * r)));
      reduce(apply(kAdd, load(kByCol, n * r), product(load(kByEntry, n * q), q, r)));
      reduce(apply(kAdd, product(load(kWhole, n * q), q, r), product(computed, q, r)));
      store(product(slice(load(kByCol, n * q + 2), n * q + 2, n * q, 1), q, r));
      check();
    }
  }
}

TEST_P(ProgramNetworkTest, OuterProductsOfEveryShape) {
  for (const DType dtype : kProgramTypes) {
    for (const auto [n, p, q] : kShapes) {
      SCOPED_TRACE(testing::Message() << n << " x " << p << " x " << q);
      start(random_pattern({150, 0, 61}, 7), dtype);
      const int a = load(kByCol, n * p, dtype, 3);
      const int b = apply(kNeg, load(kByEntry, n * q));
      outer(a, b, p);
      outer(b, b, q);
      outer(apply(kAbs, a), load(kWhole, n * q), p);
      outer(constant(2, n * p), load(kByRow, n * q), p);
      check();
    }
  }
}

TEST_P(ProgramNetworkTest, AMatrixHasAnyTypeAndStrides) {
  for (const DType dtype : kProgramTypes) {
    start(small_pattern(), dtype);
    const int x = load(kByCol, 18);
    for (const DType type : kFloatingTypes) {
      for (const int64_t r : {2, 21}) {
        const auto columns = static_cast<int>(r);
        store(product(x, 18, columns, random_numbers(18 * (r + 3)), type));
        store(product(x, 18, columns, random_numbers(r * (18 + 1)), type, true));
      }
    }
    check();
  }
}

TEST_P(ProgramNetworkTest, MatricesThatAreTakenInParts) {
  start(random_pattern({5, 8}, 3));
  const int x = load(kByCol, 700);
  const int y = product(x, 700, 150);
  store(y);
  outer(x, load(kByRow, 150), 700);
  reduce(product(x, 2, 20));
  outer(x, x, 2);
  check();
}

// A padded or overlapping lane must not turn an infinity into NaN, or leak it to a neighbour.
TEST_P(ProgramNetworkTest, AnInfinityStaysInItsOwnElements) {
  constexpr int64_t kDepth = 19;
  for (const int r : {1, 3, 7, 19}) {
    start(random_pattern({kDepth + 1}, 1));
    Numbers numbers((kDepth + 1) * kDepth, 1);
    for (int64_t i = 0; i < kDepth; i += 2) numbers[i * kDepth + i] = HUGE_VAL;
    const int x = load(kByEntry, kDepth, numbers, DType::kFloat32);
    reduce(product(x, kDepth, r, Numbers(kDepth * r, 2), DType::kFloat32), Kind::kMin);
    store(product(x, kDepth, r, Numbers(kDepth * r, 2), DType::kFloat32));
    outer(x, constant(1, r), kDepth);
    check();
  }
}

TEST_P(ProgramNetworkTest, SumsOverEveryPattern) {
  for (const Pattern& pattern : {small_pattern(), chunked_pattern(), skewed_pattern(), Pattern{},
                                 Pattern{{0, 0, 0}, {}, 0}}) {
    for (const int width : {1, 3, 19}) {
      start(pattern, width == 3 ? DType::kFloat64 : DType::kFloat32);
      const int x = load(kByCol, width);
      const int message = apply(kAdd, product(x, width, width), load(kByRow, width));
      take_every_result(message);
      sum_by(message, kByCol, pattern.num_cols + 2);
      sum_by(x, kByOrder, pattern.num_entries());
      sum_by(product(load(kWhole, 2), 2, width), kByCol, pattern.num_cols);
      sum_by(message, kWhole);
      sum_by(apply(kMul, x, load(kByEntry, width)), kWhole);
      sum_by(apply(kMul, x, expand(load(kByEntry, 1), width, 1)), kWhole);
      outer(x, message, width);
      check();
    }
  }
}

// The gradient of a maximum relies on this.
TEST_P(ProgramNetworkTest, AProductGivesTheSameBitsEverywhere) {
  for (const auto [n, q, r] : kShapes) {
    SCOPED_TRACE(testing::Message() << n << " x " << q << " x " << r);
    const Numbers run_of_x = fractions(q);
    const Numbers run_of_bias = fractions(r);
    const Numbers weights = fractions(int64_t{q} * r);
    const auto repeated = [](const Numbers& numbers, int64_t times) {
      Numbers all;
      while (times-- > 0) all.insert(all.end(), numbers.begin(), numbers.end());
      return all;
    };
    Numbers first;
    for (const int64_t num_entries : {1, 59}) {
      start(random_pattern({num_entries}, 1));
      const auto linear = [&](Access access, int runs) {
        const int x = load(access, runs * q, repeated(run_of_x, runs), DType::kFloat32);
        const int bias = load(kWhole, runs * r, repeated(run_of_bias, runs), DType::kFloat32);
        const int y = product(x, q, r, weights, DType::kFloat32);
        return std::pair{y, apply(kAdd, y, bias)};
      };
      store(linear(kByCol, 1).second);
      store(linear(kWhole, n).second);
      const auto [y, with_bias] = linear(kByCol, n);
      store(with_bias);
      reduce(y);
      run(problem());
      if (first.empty()) first = outputs[0].numbers();
      for (const Array& output : {outputs[0], outputs[1], outputs[2]}) {
        EXPECT_EQ(output.numbers(), repeated(first, output.size / r));
      }
    }
  }
}

// The values that are summed by an index take several waves.
TEST_P(ProgramNetworkTest, NoBitDependsOnTheThreads) {
  constexpr int64_t kWidth = 200;
  Indices lengths = random_indices(900, 9);
  lengths[400] = 5000;
  const Pattern pattern = random_pattern(lengths, 1000);
  start(pattern);
  const int x = load(kByCol, 5, fractions(pattern.num_cols * 5), DType::kFloat32);
  const int y = product(x, 5, kWidth, fractions(5 * kWidth), DType::kFloat32);
  reduce(y);
  reduce(y, Kind::kMax);
  for (const int value : {x, y}) {
    sum_by(value, kByCol, pattern.num_cols);
    sum_by(value, kWhole);
    outer(x, value, 5);
  }
  const MessageProgram program = problem();
  const auto numbers = [&] {
    std::vector<Numbers> all;
    all.reserve(outputs.size());
    for (const Array& output : outputs) all.push_back(output.numbers());
    return all;
  };
  run(program);
  const std::vector<Numbers> first = numbers();
  for (const int num_threads : {1, 2, 7}) {
    HeapScratch scratch(true);
    run_on_cpu(program, num_threads, scratch);
    EXPECT_TRUE(numbers() == first) << num_threads << " threads";
  }
}

TEST_P(ProgramNetworkTest, ScratchDoesNotGrowWithTheEntries) {
  struct Counting final : Scratch {  // NOLINT(cppcoreguidelines-virtual-class-destructor)
    void* allocate_bytes(int64_t bytes) override {
      total += bytes;
      return heap.allocate_bytes(bytes);
    }
    HeapScratch heap{false};
    int64_t total = 0;
  };
  const auto scratch_for = [&](int64_t num_entries) {
    start(random_pattern({num_entries}, 5));
    const int x = load(kByCol, 64);
    reduce(x);
    sum_by(x, kByCol, 5);
    outer(load(kByCol, 2), x, 2);
    Counting scratch;
    run_on_cpu(problem(), 2, scratch);
    return scratch.total;
  };
  EXPECT_EQ(scratch_for(20000), scratch_for(60000));
}

TEST_P(ProgramNetworkTest, TheLongestPrograms) {
  // Every term is live until the sum begins.
  start(small_pattern());
  std::vector<int> terms{load(kByCol, 20), load(kByRow, 20)};
  while (2 * terms.size() < MessageProgram::kMostInstructions) {
    terms.push_back(apply(kSub, terms.back(), terms[terms.size() - 2]));
  }
  const int total = std::accumulate(terms.rbegin() + 1, terms.rend(), terms.back(),
                                    [&](int sum, int term) { return apply(kAdd, sum, term); });
  for (int i = 0; i < MessageProgram::kMostResults; ++i) outer(total, terms[i], 20);
  check();
}

TEST_P(ProgramNetworkTest, AnIndexIsCheckedAgainstTheRowsOfItsSum) {
  const Pattern pattern = chunked_pattern();
  for (const int64_t value : {int64_t{-1}, pattern.num_cols, int64_t{INT32_MAX}}) {
    start(pattern);
    sum_by(load(kByEntry, 20), kByCol, pattern.num_cols);
    host_indices[kByCol][1000] = host_indices[kByCol][2000] = value;
    EXPECT_THAT(fault_of(problem()), StartsWith("col[1000] is " + std::to_string(value) +
                                                ", outside the valid range [0, 22]"));
  }
  start(pattern);
  sum_by(load(kByCol, 20), kByCol, 0);
  EXPECT_THAT(fault_of(problem()), StartsWith("col[0] is"));
}

FS_KERNEL_SUITE(ProgramNetworkTest);

}  // namespace
}  // namespace fastsparse::test
