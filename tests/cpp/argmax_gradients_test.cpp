#include <gmock/gmock.h>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

class ArgmaxGradientTest : public KernelTest {
 protected:
  // With a random argmax for each element of a row that has entries.
  void prepare(const Pattern& pattern, DType dtype, int64_t width) {
    const int64_t count = pattern.num_entries();
    const int64_t line = kHeads * width;
    const Numbers weights = random_numbers(count * kHeads);
    const Numbers grad = random_numbers(pattern.num_rows() * line);
    const Numbers x = random_numbers(pattern.num_cols * line);
    const Indices draws = random_indices(std::ssize(grad), 1 << 20);
    Numbers argmax(grad.size(), static_cast<double>(count));
    of_x.assign(x.size(), 0);
    of_values.assign(weights.size(), 0);
    for (int64_t i = 0; i < std::ssize(grad); ++i) {
      const Span row{pattern.rowptr[i / line], pattern.rowptr[i / line + 1]};
      if (row.size() == 0) continue;
      const int64_t entry = row.begin + draws[i] % row.size();
      const int64_t in_x = pattern.col[entry] * line + i % line;
      const int64_t in_values = entry * kHeads + i % line / width;
      argmax[i] = static_cast<double>(entry);
      of_x[in_x] += grad[i] * weights[in_values];
      of_values[in_values] += grad[i] * x[in_x];
    }

    const Csr csr = upload(pattern);
    const auto heads = [&](DType type, const Numbers& numbers) {
      return DenseInput{upload(type, numbers).data, width, line};
    };
    for_x = {dtype,
             csr.col,
             csr.num_rows,
             csr.num_cols,
             {upload(dtype, weights).data, kHeads, 1, {}},
             heads(DType::kInt64, argmax),
             heads(dtype, grad),
             kHeads,
             width,
             {empty(dtype, std::ssize(x)).data, width, line}};
    for_values = {dtype,
                  csr,
                  for_x.argmax,
                  for_x.grad,
                  heads(dtype, x),
                  kHeads,
                  width,
                  false,
                  empty(DType::kFloat64, count * kHeads).data};
  }

  static constexpr int64_t kHeads = 2;
  ArgmaxGradientOfX for_x;
  ArgmaxGradientOfValues for_values;
  Numbers of_x;
  Numbers of_values;
};

TEST_P(ArgmaxGradientTest, ShortAndLongColumns) {
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {0, 1, 35}) {
      for (const int64_t num_cols : {3, 40}) {
        indices_are_64_bit = !indices_are_64_bit;
        prepare(random_pattern(random_indices(60, 30), num_cols), dtype, width);
        run(for_x);
        run(for_values);
        const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
        EXPECT_TRUE(matches({dtype, for_x.out.data, std::ssize(of_x)}, of_x, 0));
        EXPECT_TRUE(matches({wide, for_values.out, std::ssize(of_values)}, of_values, 0));
      }
    }
  }
}

TEST_P(ArgmaxGradientTest, ReportsBadIndices) {
  prepare(random_pattern({1, 1}, 2), DType::kFloat32, 3);
  for_x.col = for_values.csr.col = upload({0, -1}, "col");
  EXPECT_THAT(fault_of(for_x), StartsWith("col[1] is -1"));
  EXPECT_THAT(fault_of(for_values), StartsWith("col[1] is -1"));
}

TEST_P(ArgmaxGradientTest, AnArgmaxThatIsNoEntrySendsNothing) {
  prepare(random_pattern({1, 1}, 2), DType::kFloat32, 1);
  for_x.argmax.data = upload(DType::kInt64, {2, -7, 1e15, -1}).data;
  for_values.argmax.data = upload(DType::kInt64, {1, -7, 1e15, 0}).data;
  run(for_x);
  run(for_values);
  EXPECT_TRUE(matches({DType::kFloat32, for_x.out.data, 4}, Numbers(4), 0));
  EXPECT_TRUE(matches({DType::kFloat32, for_values.out, 4}, Numbers(4), 0));
}

FS_KERNEL_SUITE(ArgmaxGradientTest);

}  // namespace
}  // namespace fastsparse::test
