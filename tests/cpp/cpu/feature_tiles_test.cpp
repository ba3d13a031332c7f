#include "cpu/reduce/feature_tiles.h"

#include <gtest/gtest.h>

#include <vector>

#include "host_patterns.h"

namespace fastsparse::test {
namespace {

// tests/python/sparse/test_spmm.py has a product that is large enough to choose tiles by itself.
TEST(FeatureTiles, SuitOnlyScatteredReadsOfALargeXThatRepeat) {
  constexpr int64_t kNumCols = 40000;
  HostPatterns host(true);
  Indices banded(33 * kNumCols);
  for (int64_t entry = 0; entry < std::ssize(banded); ++entry) banded[entry] = entry / 33;
  const auto suits = [&](const Indices& col, int64_t width) {
    const Pattern pattern{{0, std::ssize(col)}, col, kNumCols};
    return cpu::suits_feature_tiles({.csr = host.view(pattern), .width = width});
  };
  const Indices scattered = host.indices(33 * kNumCols, kNumCols);
  EXPECT_TRUE(suits(scattered, 256));
  EXPECT_FALSE(suits(scattered, 64));
  EXPECT_FALSE(suits(banded, 256));
  EXPECT_FALSE(suits(host.indices(3 * kNumCols, kNumCols), 256));
}

// Small whole numbers, so that every order of additions gives the same sum.
void check_tiles(int64_t num_cols, int64_t width) {
  HostPatterns host(false);
  const Pattern pattern = host.pattern(9, num_cols, 3000);
  const int64_t stride = width + 3;
  std::vector<float> x(num_cols * stride);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 13);
  const Indices order = stable_order(pattern.col);
  std::vector<float> weights(order.size());
  for (float& weight : weights) weight = static_cast<float>(host.below(5));

  std::vector<float> expected(pattern.num_rows() * width);
  for (int64_t row = 0; row < pattern.num_rows(); ++row) {
    for (int64_t entry = pattern.rowptr[row]; entry < pattern.rowptr[row + 1]; ++entry) {
      for (int64_t k = 0; k < width; ++k) {
        expected[row * width + k] += weights[order[entry]] * x[pattern.col[entry] * stride + k];
      }
    }
  }

  std::vector<float> out(expected.size(), -1);
  HeapScratch scratch(true);
  cpu::Context context("tiles", scratch, {});
  cpu::reduce_by_feature_tiles(
      context, {.csr = host.view(pattern),
                .weights = {.data = weights.data(), .index = host.view(order, "order")},
                .x = {x.data(), 0, stride},
                .width = width,
                .output = {.values = {out.data(), 0, width}}});
  EXPECT_EQ(out, expected) << num_cols << " columns, width " << width;
}

TEST(FeatureTiles, CoverEveryWidth) {
  for (const int64_t width : {33, 47, 48, 49, 64, 100}) check_tiles(50, width);
  check_tiles(200000, 39);  // too many rows for tiles of two cache lines
}

}  // namespace
}  // namespace fastsparse::test
