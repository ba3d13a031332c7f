#include "cpu/prepared/prepared.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <limits>
#include <vector>

#include "cpu/instruction_set.h"
#include "host_patterns.h"

namespace fastsparse::test {
namespace {

class Prepared : public ::testing::Test {
 protected:
  void TearDown() override { cpu::use_instruction_set(cpu::supported_instruction_sets().back()); }

  cpu::prepared::Form prepare(const Csr& csr, int num_threads) {
    cpu::Context context("prepare", scratch, plain_threads(num_threads));
    cpu::prepared::prepare(context, csr, [&](int64_t bytes) {
      size = bytes;
      return blob = scratch.allocate_bytes(bytes);
    });
    return cpu::prepared::open(blob, size).value();  // NOLINT(bugprone-unchecked-optional-access)
  }

  // Rows of `num_groups` communities take turns, and each draws its columns from its own.
  Pattern communities(const Indices& lengths, int64_t num_groups, int64_t group_size) {
    Pattern pattern{.num_cols = num_groups * group_size};
    for (const int64_t length : lengths) {
      Indices columns = host.indices(length, group_size);
      for (int64_t& column : columns)
        column = column * num_groups + pattern.num_rows() % num_groups;
      std::ranges::sort(columns);
      pattern.col.insert(pattern.col.end(), columns.begin(), columns.end());
      pattern.rowptr.push_back(pattern.num_entries());
    }
    return pattern;
  }

  // Each row has most of the columns of one of `num_kinds` templates, and no column twice.
  Pattern near_copies(int64_t num_rows, int64_t num_kinds, int64_t num_cols) {
    std::vector<Indices> kinds(num_kinds);
    for (Indices& kind : kinds) kind = host.indices(num_cols, 2 + host.below(8));
    Pattern pattern{.num_cols = num_cols};
    for (int64_t row = 0; row < num_rows; ++row) {
      const Indices& kind = kinds[host.below(num_kinds)];
      for (int64_t column = 0; column < num_cols && row % 17 != 3; ++column) {
        if (kind[column] == 0 && host.below(8) > 0) pattern.col.push_back(column);
      }
      pattern.rowptr.push_back(pattern.num_entries());
    }
    return pattern;
  }

  // Fractions, whose sums depend on the order of additions.
  template <class T>
  std::vector<T> fractions(int64_t count) {
    std::vector<T> numbers(count);
    for (T& number : numbers) number = static_cast<T>(host.below(2001) - 1000) / 997;
    return numbers;
  }

  // `variant` chooses among means, absent and permuted weights, and batches.
  template <class T>
  void expect_same_bits(const Pattern& pattern, const cpu::prepared::Form& form, int64_t width,
                        int64_t variant) {
    const int64_t num_slices = variant % 5 == 0 ? 2 : 1;
    const int64_t stride = width + variant % 2;
    std::vector<T> x = fractions<T>(num_slices * pattern.num_cols * stride);
    std::vector<T> weights = fractions<T>(pattern.num_entries());
    if (numbers == Kind::kOneInfinite) x[0] = INFINITY;
    if (numbers == Kind::kSomeNotFinite) {
      for (int count = 0; count < 9; ++count)
        x[host.below(std::ssize(x))] = count % 2 == 0 ? NAN : -INFINITY;
    }
    if (numbers == Kind::kOneNegative) {
      std::ranges::fill(x, 0);
      x[pattern.col.front() * stride] = -1;
    }
    if (numbers == Kind::kUnderflowing) {
      for (T& number : x) number *= std::numeric_limits<T>::min();
      for (T& number : weights) number *= std::numeric_limits<T>::min();
    }
    std::vector<T> expected(num_slices * pattern.num_rows() * width, -1);
    std::vector<T> actual(expected.size(), -2);
    GatherReduce problem{.dtype = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64,
                         .csr = host.view(pattern),
                         .weights = {.data = variant % 3 == 0 ? nullptr : weights.data()},
                         .x = {x.data(), pattern.num_cols * stride, stride},
                         .num_slices = num_slices,
                         .width = width,
                         .output = {variant % 4 == 1 ? Reduction::kMean : Reduction::kSum,
                                    {expected.data(), pattern.num_rows() * width, width}}};
    if (variant % 3 == 2) problem.weights.index = host.view(stable_order(pattern.col), "order");
    HeapScratch temporaries(true);
    run_on_cpu(problem, 1, temporaries);
    problem.output.values.data = actual.data();
    cpu::Context context("multiply", temporaries, plain_threads(1 + static_cast<int>(variant % 2)));
    cpu::prepared::multiply(context, form, problem);
    EXPECT_TRUE(actual.empty() ||
                std::memcmp(actual.data(), expected.data(), actual.size() * sizeof(T)) == 0)
        << cpu::active_instruction_set() << ", width " << width << ", variant " << variant;
  }

  cpu::prepared::Form check(const Pattern& pattern, const Indices& widths) {
    const cpu::prepared::Form form = prepare(host.view(pattern), 2);
    int64_t variant = 0;
    for (const std::string& set : cpu::supported_instruction_sets()) {
      cpu::use_instruction_set(set);
      for (const int64_t width : widths) expect_same_bits<float>(pattern, form, width, ++variant);
      expect_same_bits<double>(pattern, form, widths.back(), ++variant);
    }
    return form;
  }

  enum class Kind : uint8_t { kOneInfinite, kFinite, kSomeNotFinite, kUnderflowing, kOneNegative };

  Kind numbers = Kind::kOneInfinite;
  HostPatterns host{true};
  HeapScratch scratch{true};
  void* blob = nullptr;
  int64_t size = 0;
};

class Bundled : public Prepared {
 protected:
  void SetUp() override {
    if (!cpu::simd_kernels().panels->sums_bundles) GTEST_SKIP() << "the registers are too narrow";
    numbers = Kind::kFinite;
  }
};

TEST_F(Prepared, ShortUnsortedRowsKeepTheirBitsAndTheirOrder) {
  const auto form = check(host.pattern(700, 3000, 30),
                          {1, 2, 3, 7, 8, 16, 17, 32, 47, 64, 70, 112, 113, 272, 100});
  EXPECT_TRUE(form.reordered.empty());
  check(host.pattern(300, 45000, 9), {64});
}

TEST_F(Prepared, LongRowsAreCutAndJoinedAsInCompressedRows) {
  const Indices lengths{0, 1024, 1025, 3, 4096, 4097, 0, 13000, 159, 160, 2048, 23, 24, 0};
  EXPECT_FALSE(check(communities(lengths, 1, 500), {1, 5, 16, 20, 32, 47, 70}).parts.empty());
  check(host.pattern(6, 50, 5000), {4, 40});
}

TEST_F(Prepared, DenseCommunitiesAreBlocked) {
  const auto form = check(communities(host.indices(900, 160), 6, 300), {16, 33, 47, 64, 130, 100});
  EXPECT_GT(std::ssize(form.slots), form.num_entries / 2);
}

TEST_F(Prepared, SparseCommunitiesAreClusteredForALargeXAlone) {
  const auto form = check(communities(host.indices(3000, 60), 10, 1000), {16, 47, 320});
  EXPECT_FALSE(form.in_order.empty());
  EXPECT_FALSE(form.reordered.empty());
  EXPECT_LT(form.num_cols * 47 * 4, form.least_reordered_bytes);
  EXPECT_GE(form.num_cols * 320 * 4, form.least_reordered_bytes);
}

TEST_F(Bundled, SimilarRowsKeepTheirBits) {
  const auto form = check(near_copies(700, 20, 300), {16, 17, 32, 33, 47, 64, 100, 130, 256, 70});
  EXPECT_GT(std::ssize(form.bundles) * cpu::prepared::kBundleSegments, 600);
}

TEST_F(Bundled, PartsOfSimilarRowsKeepTheirBits) {
  const auto form = check(near_copies(60, 2, 12000), {16, 47, 40});
  EXPECT_TRUE(form.in_order.empty());
  EXPECT_TRUE(std::ranges::any_of(form.reordered, [](const cpu::prepared::Panel& panel) {
    return panel.holds_parts && panel.bundles.count > 0;
  }));
}

TEST_F(Bundled, ZerosSpreadNoNanAndChangeNoSign) {
  const Pattern pattern = near_copies(90, 4, 200);
  for (const Kind kind : {Kind::kOneInfinite, Kind::kSomeNotFinite, Kind::kUnderflowing}) {
    numbers = kind;
    EXPECT_FALSE(check(pattern, {40, 47, 64, 130, 200}).bundles.empty());
  }
}

TEST_F(Bundled, ZerosChangeNoSignWhenSumsAreRoundedDown) {
  numbers = Kind::kOneNegative;
  const Pattern pattern = near_copies(90, 1, 200);
  const auto form = prepare(host.view(pattern), 1);
  std::fesetround(FE_DOWNWARD);
  expect_same_bits<float>(pattern, form, 64, 6);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Bundled, TheCallerKeepsItsUnderflowFlag) {
  const Pattern pattern = near_copies(90, 4, 200);
  const auto form = prepare(host.view(pattern), 1);
  std::feraiseexcept(FE_UNDERFLOW);
  expect_same_bits<float>(pattern, form, 64, 2);
  EXPECT_NE(std::fetestexcept(FE_UNDERFLOW), 0);
}

TEST_F(Bundled, NoRowRepeatsAColumn) {
  Pattern pattern = near_copies(90, 4, 400);
  for (int64_t row = 0; row < pattern.num_rows(); ++row) {
    const int64_t first = pattern.rowptr[row];
    if (first < pattern.rowptr[row + 1]) pattern.col[first + 1] = pattern.col[first];
  }
  EXPECT_TRUE(check(pattern, {47}).bundles.empty());
}

TEST_F(Prepared, EmptyPatternsWork) {
  check(host.pattern(0, 5, 0), {3});
  check(host.pattern(40, 5, 0), {3});
}

TEST_F(Prepared, ABadIndexIsRefusedOrWasHarmless) {
  int refusals = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Pattern pattern = host.corrupted(host.pattern(12, 9, 60));
    try {
      expect_same_bits<float>(pattern, prepare(host.view(pattern), 1), 40, trial);
    } catch (const std::exception&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 100);
}

TEST_F(Prepared, OnlyAWholeFormOpens) {
  prepare(host.view(host.pattern(9, 9, 5)), 1);
  EXPECT_FALSE(cpu::prepared::open(blob, size - 1));
  EXPECT_FALSE(cpu::prepared::open(blob, 0));
  EXPECT_FALSE(cpu::prepared::open(static_cast<std::byte*>(blob) + 64, size - 64));
}

}  // namespace
}  // namespace fastsparse::test
