#pragma once

#include <gmock/gmock.h>

#include "kernel_test.h"
#include "simulated_device.h"

namespace fastsparse::test {

// For the tests that concern CUDA alone.
class SimulatedTest : public KernelTest {
 protected:
  // An unweighted float32 reduction over random rows of x.
  GatherReduce spmm(const Pattern& pattern, int64_t width, Reduction reduction = Reduction::kSum) {
    x = random_numbers(pattern.num_cols * width);
    const int64_t size = pattern.num_rows() * width;
    return {.csr = upload(pattern),
            .x = {upload(DType::kFloat32, x).data, 0, width},
            .width = width,
            .output = {reduction,
                       {empty(DType::kFloat32, size).data, 0, width},
                       empty(DType::kInt64, size).data,
                       pattern.num_entries()}};
  }

  static Array values_of(const GatherReduce& problem) {
    return {problem.dtype, problem.output.values.data, problem.csr.num_rows * problem.width};
  }

  // The sums that the latest `spmm` should give: NaN for a row with a bad column.
  Numbers sums(const Pattern& pattern, int64_t width) const {
    Numbers result(pattern.num_rows() * width);
    const Indices rows = pattern.rows();
    for (int64_t i = 0; i < pattern.num_entries() * width; ++i) {
      const int64_t column = pattern.col[i / width];
      result[rows[i / width] * width + i % width] +=
          in_range(column, pattern.num_cols) ? x[column * width + i % width] : NAN;
    }
    return result;
  }

  SimulatedDevice& gpu = static_cast<SimulatedDevice&>(*device);
  Numbers x;
};

#define FS_SIMULATED_SUITE(Suite) INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values("forward"))

}  // namespace fastsparse::test
