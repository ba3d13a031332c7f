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

  // Of a program that gathers float32 rows of `source` by `csr.col`, and sums them onto `sums`.
  // With `messages`, it also stores them there, by `order` if that is present.
  MessageProgram copy_messages(const Csr& csr, const void* source, int width, void* sums,
                               void* messages = nullptr, const IndexArray& order = {}) {
    using Kind = ProgramResult::Kind;
    load_ = {Opcode::kLoad, width};
    operand_ = {source, DType::kFloat32, csr.num_cols, width};
    indices_ = {csr.col, order};
    results_ = {{{0, Kind::kSum, kByRow, DType::kFloat32, sums},
                 {0, Kind::kStore, order.present() ? 1 : kByEntry, DType::kFloat32, messages}}};
    return {.rows = {csr.rowptr, {}, csr.num_rows, csr.num_entries, csr.num_entries},
            .instructions = &load_,
            .operands = &operand_,
            .indices = indices_.data(),
            .results = results_.data(),
            .num_instructions = 1,
            .num_operands = 1,
            .num_indices = 2,
            .num_results = messages == nullptr ? 1 : 2};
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

 private:
  Instruction load_;
  ProgramOperand operand_;
  std::array<IndexArray, 2> indices_;
  std::array<ProgramResult, 2> results_;
};

#define FS_SIMULATED_SUITE(Suite) INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values("forward"))

}  // namespace fastsparse::test
