// The kernels that write one result per entry: SDDMM, gather and the softmax steps.
#include <gmock/gmock.h>

#include <cmath>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;
using Formula = SoftmaxStep::Formula;

class EntrywiseTest : public KernelTest {
 protected:
  void check_sddmm(const Pattern& pattern, DType dtype, int64_t width, int64_t slices, bool heads) {
    const Numbers a = random_numbers(pattern.num_rows() * slices * width);
    const Numbers b = random_numbers(pattern.num_cols * slices * width);
    const auto view = [&](const Numbers& numbers, int64_t num_rows) {
      const void* data = upload(dtype, numbers).data;
      return heads ? DenseInput{data, width, slices * width}
                   : DenseInput{data, num_rows * width, width};
    };
    const Array out = empty(dtype, pattern.num_entries() * (heads ? slices : 1));
    const Sddmm problem{dtype,
                        upload(pattern),
                        view(a, pattern.num_rows()),
                        view(b, pattern.num_cols),
                        slices,
                        width,
                        !heads,
                        out.data};
    run(problem);
    Numbers expected(out.size);
    const Indices rows = pattern.rows();
    for (int64_t e = 0; e < pattern.num_entries(); ++e) {
      for (int64_t s = 0; s < slices; ++s) {
        for (int64_t k = 0; k < width; ++k) {
          expected[heads ? e * slices + s : e] +=
              a[problem.a.offset(s, rows[e]) + k] * b[problem.b.offset(s, pattern.col[e]) + k];
        }
      }
    }
    EXPECT_TRUE(matches(out, expected, 0)) << "width " << width;
  }

  Gather gather_of(const Indices& index, const Array& x, const Array& out, int64_t width) {
    return {.index = upload(index, "index"),
            .num_rows = 7,
            .x = {x.data, 7 * width, width},
            .out = {out.data, std::ssize(index) * width, width},
            .num_slices = 2,
            .width = width,
            .element_bytes = element_bytes(x.dtype),
            .floating = is_floating(x.dtype)};
  }

  static double apply(Formula formula, double x, double y, double value, double sum) {
    switch (formula) {
      case Formula::kSoftmax:
        return std::exp(x - value) / sum;
      case Formula::kLogSoftmax:
        return x - value - std::log(sum);
      case Formula::kLogSumExp:
        return value + std::log(sum);
      case Formula::kProduct:
        return x * y;
      case Formula::kSoftmaxGrad:
        return y * (x - value);
      default:
        return x - std::exp(y) * value;
    }
  }

  void check_softmax_step(Formula formula, DType dtype, int64_t width, int64_t length) {
    const bool grouped = formula != Formula::kLogSumExp && formula != Formula::kProduct;
    const int64_t groups = grouped ? 4 : length;
    Indices index = grouped ? random_indices(length, groups) : stable_order(Indices(length));
    if (grouped) index[1] = kNoIndex;
    const Numbers x = random_numbers(2 * length * width, -100, 0);
    const Numbers y = random_numbers(2 * length * width, -3, 0);
    const Numbers values = random_numbers(2 * groups * width, 0, 3);
    const Numbers sums = random_numbers(2 * groups * width, 1, 9);
    const Array out = empty(dtype, std::ssize(x));
    run(SoftmaxStep{
        formula, dtype, grouped ? upload(index, "index") : IndexArray{}, grouped, 2, length, groups,
        width, upload(dtype, x).data, upload(dtype, y).data, upload(dtype, values).data,
        upload(dtype == DType::kFloat64 ? dtype : DType::kFloat32, sums).data, out.data});
    Numbers expected(out.size);
    for (int64_t i = 0; i < out.size; ++i) {
      const int64_t group = index[i / width % length];
      const int64_t at = (i / width / length * groups + group) * width + i % width;
      if (group != kNoIndex) expected[i] = apply(formula, x[i], y[i], values[at], sums[at]);
    }
    EXPECT_TRUE(matches(out, expected))
        << "formula " << static_cast<int>(formula) << ", width " << width;
  }
};

TEST_P(EntrywiseTest, SddmmOfEveryWidth) {
  const Pattern pattern = random_pattern({0, 3, 1, 0, 40, 2, 0}, 11);
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {0, 1, 2, 3, 7, 8, 16, 17, 47, 64, 100, 300}) {
      check_sddmm(pattern, dtype, width, 1, false);
    }
  }
}

TEST_P(EntrywiseTest, SddmmOverHubsBatchesAndHeads) {
  indices_are_64_bit = false;
  check_sddmm(skewed_pattern(), DType::kFloat32, 5, 3, false);
  check_sddmm(skewed_pattern(), DType::kFloat16, 8, 2, true);
  check_sddmm(Pattern{}, DType::kFloat32, 4, 1, false);
}

TEST_P(EntrywiseTest, SddmmReportsBadPatterns) {
  const DenseInput ones{upload(DType::kFloat32, Numbers(4, 1)).data, 0, 2};
  const auto fault = [&](const Pattern& pattern) {
    return fault_of(Sddmm{DType::kFloat32, upload(pattern), ones, ones, 1, 2, true,
                          empty(DType::kFloat32, 3).data});
  };
  EXPECT_THAT(fault({{0, 1, 3}, {0, 2, 1}, 2}), StartsWith("col[1] is 2"));
  EXPECT_THAT(fault({{0, 4, 3}, {0, 1, 1}, 2}), StartsWith("rowptr["));
  EXPECT_THAT(fault({{0, 1, 2}, {0, 1, 1}, 2}), StartsWith("rowptr[2] is 2, but it must be 3"));
}

TEST_P(EntrywiseTest, GatherCopiesRowsAndZeroesGaps) {
  Indices index = random_indices(300, 7);
  index[5] = kNoIndex;
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const int64_t width : {0, 1, 4, 47}) {
      const Numbers x = random_numbers(14 * width);
      const Array out = empty(dtype, 600 * width);
      Gather problem = gather_of(index, upload(dtype, x), out, width);
      problem.allows_gaps = true;
      run(problem);
      Numbers expected(out.size);
      for (int64_t i = 0; i < out.size; ++i) {
        const int64_t row = index[i / width % 300];
        if (row != kNoIndex) expected[i] = x[(i / width / 300 * 7 + row) * width + i % width];
      }
      EXPECT_TRUE(matches(out, expected, 0));
    }
  }
}

TEST_P(EntrywiseTest, GatherReportsBadIndices) {
  const Array x = upload(DType::kFloat32, random_numbers(14));
  for (const int64_t bad : {int64_t{-1}, int64_t{7}, INT64_MAX}) {
    EXPECT_THAT(fault_of(gather_of({3, bad}, x, empty(DType::kFloat32, 4), 1)),
                StartsWith("index[1] is " + std::to_string(bad)));
  }
}

TEST_P(EntrywiseTest, SoftmaxSteps) {
  for (const Formula formula :
       {Formula::kSoftmax, Formula::kLogSoftmax, Formula::kLogSumExp, Formula::kProduct,
        Formula::kSoftmaxGrad, Formula::kLogSoftmaxGrad}) {
    for (const DType dtype : kFloatingTypes) check_softmax_step(formula, dtype, 7, 30);
    check_softmax_step(formula, DType::kFloat32, 1, 1100);
    check_softmax_step(formula, DType::kFloat32, 1030, 3);
  }
}

FS_KERNEL_SUITE(EntrywiseTest);

}  // namespace
}  // namespace fastsparse::test
