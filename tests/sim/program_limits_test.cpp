#include <gmock/gmock.h>

#include "program_test.h"
#include "simulated_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StrEq;

class ProgramLimitsTest : public ProgramTest {
 protected:
  int start_with_a_load() {
    start(small_pattern());
    return load(kByCol, 4);
  }
};

TEST_P(ProgramLimitsTest, WhatOnlyTheCpuRunsIsRefused) {
  store(product(start_with_a_load(), 4, 2));
  EXPECT_THAT(fault_of(problem()),
              StrEq("instruction 1 is a matrix product, which only the CPU runs"));
  sum_by(start_with_a_load(), kWhole);
  EXPECT_THAT(fault_of(problem()),
              StrEq("result 0 is a sum over all entries, which only the CPU runs"));
  sum_by(start_with_a_load(), kByCol, 11);
  EXPECT_THAT(fault_of(problem()), StrEq("result 0 is a sum by an index, which only the CPU runs"));
  const int x = start_with_a_load();
  outer(x, x, 4);
  EXPECT_THAT(fault_of(problem()), StrEq("result 0 is an outer product, which only the CPU runs"));
}

TEST_P(ProgramLimitsTest, OneMoreThanFitsIsRefused) {
  const auto expect_at_most = [&](int most, const std::string& what, const auto& add_one) {
    reduce(start_with_a_load());
    for (int count = 1; count < most; ++count) add_one();
    check();
    add_one();
    EXPECT_THAT(fault_of(problem()),
                StrEq("the program has " + std::to_string(most + 1) + " " + what +
                      ", but on CUDA it may have at most " + std::to_string(most)));
  };
  expect_at_most(160, "instructions", [&] { apply(kNeg, 0); });
  expect_at_most(24, "operands", [&] { load(kByRow, 4); });
  expect_at_most(12, "results", [&] { reduce(0); });
}

FS_SIMULATED_SUITE(ProgramLimitsTest);

}  // namespace
}  // namespace fastsparse::test
