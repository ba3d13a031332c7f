// The bits of a sum depend neither on the threads nor on how its indices and weights are stored.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/instruction_set.h"
#include "host_patterns.h"

namespace fastsparse::test {
namespace {

class SameBits : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(cpu::supported_instruction_sets().back()); }

  // Their sums depend on the order of additions.
  std::vector<float> fractions(int64_t count) {
    std::vector<float> numbers(count);
    for (float& number : numbers) number = static_cast<float>(wide.below(2001) - 1000) / 997;
    return numbers;
  }

  static std::vector<float> product(const Csr& csr, const Weights& weights,
                                    const std::vector<float>& x, int num_threads) {
    const int64_t width = std::ssize(x) / csr.num_cols;
    std::vector<float> out(csr.num_rows * width, -1);
    HeapScratch scratch(true);
    run_on_cpu(GatherReduce{.csr = csr,
                            .weights = weights,
                            .x = {x.data(), 0, width},
                            .width = width,
                            .output = {.values = {out.data(), 0, width}}},
               num_threads, scratch);
    return out;
  }

  void check(const Pattern& pattern, int64_t width) {
    const std::vector<float> x = fractions(pattern.num_cols * width);
    const std::vector<float> weights = fractions(pattern.num_entries());
    const Indices order = stable_order(pattern.col);
    std::vector<float> permuted(weights.size());
    for (size_t entry = 0; entry < order.size(); ++entry) permuted[order[entry]] = weights[entry];
    const auto expected = product(wide.view(pattern), {.data = weights.data()}, x, 1);
    for (const int num_threads : {2, 5}) {
      const auto actual =
          product(narrow.view(pattern),
                  {.data = permuted.data(), .index = narrow.view(order, "order")}, x, num_threads);
      EXPECT_EQ(std::memcmp(actual.data(), expected.data(), actual.size() * sizeof(float)), 0)
          << "width " << width << ", " << num_threads << " threads";
    }
  }

  HostPatterns wide{true};
  HostPatterns narrow{false};
};

// Its operand is large enough to be prefetched, and its store to be streamed.
TEST_P(SameBits, InAMessageProgram) {
  constexpr int kWidth = 48;
  Pattern pattern = wide.pattern(2000, 4000, 40);
  for (size_t row = 900; row < pattern.rowptr.size(); ++row) pattern.rowptr[row] += 10000;
  pattern.col = wide.indices(pattern.rowptr.back(), pattern.num_cols);
  const std::vector<float> x = fractions(pattern.num_cols * kWidth);
  const ProgramOperand operand{x.data(), DType::kFloat32, pattern.num_cols, kWidth};
  const Instruction code[] = {{Opcode::kLoad, kWidth},
                              {Opcode::kMul, kWidth},
                              {Opcode::kSigmoid, kWidth},
                              {Opcode::kSum, 3, {2}, {kWidth / 3, 1}}};
  const auto sums_of = [&](const Csr& csr, int num_threads) {
    HeapScratch scratch(true);
    std::vector<float> sums(csr.num_rows * (kWidth + 3), -1);
    auto* stored = scratch.allocate<float>(csr.num_entries * kWidth);
    const ProgramResult results[] = {
        {.value = 1, .out = sums.data()},
        {.value = 3, .out = sums.data() + csr.num_rows * kWidth},
        {.value = 0, .kind = ProgramResult::Kind::kStore, .access = kByEntry, .out = stored}};
    run_on_cpu(MessageProgram{DType::kFloat32, csr, code, &operand, &csr.col, results, 4, 1, 1, 3},
               num_threads, scratch);
    for (const int64_t col : pattern.col) {
      EXPECT_TRUE(std::equal(stored, stored + kWidth, &x[col * kWidth]));
      stored += kWidth;
    }
    return sums;
  };
  const std::vector<float> expected = sums_of(wide.view(pattern), 1);
  for (const int num_threads : {2, 5}) {
    EXPECT_TRUE(sums_of(narrow.view(pattern), num_threads) == expected)
        << num_threads << " threads";
  }
}

TEST_P(SameBits, InShortRows) {
  const Pattern pattern = wide.pattern(2500, 300, 30);
  for (const int64_t width : {1, 2, 7, 16, 47, 100, 113, 272}) check(pattern, width);
}

TEST_P(SameBits, InRowsAroundEachLengthThatIsSummedInAnotherWay) {
  Pattern pattern{.num_cols = 500};
  for (const int64_t length : {0, 1024, 1025, 3, 4096, 4097, 0, 13000, 159, 160, 2048, 23, 24, 0}) {
    pattern.rowptr.push_back(pattern.rowptr.back() + length);
  }
  pattern.col = wide.indices(pattern.rowptr.back(), pattern.num_cols);
  for (const int64_t width : {1, 2, 5, 16, 20, 32, 47, 70}) check(pattern, width);
}

TEST_P(SameBits, ABadIndexIsRefusedWithEitherWidth) {
  int refusals = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Pattern pattern = wide.corrupted(wide.pattern(40, 9, 20));
    const std::vector<float> x = fractions(pattern.num_cols * (trial % 2 == 0 ? 8 : 100));
    const auto is_refused = [&](HostPatterns& host) {
      try {
        product(host.view(pattern), {}, x, 1);
        return false;
      } catch (const std::exception&) {
        return true;
      }
    };
    const bool is_valid =
        pattern.rowptr.front() == 0 && pattern.rowptr.back() == pattern.num_entries() &&
        std::ranges::is_sorted(pattern.rowptr) && std::ranges::min(pattern.col) >= 0 &&
        std::ranges::max(pattern.col) < pattern.num_cols;
    EXPECT_EQ(is_refused(wide), !is_valid) << trial;
    EXPECT_EQ(is_refused(narrow), !is_valid) << trial;
    refusals += is_valid ? 0 : 1;
  }
  EXPECT_GT(refusals, 100);
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, SameBits,
                         ::testing::ValuesIn(cpu::supported_instruction_sets()));

}  // namespace
}  // namespace fastsparse::test
