// Results depend neither on the launch plan nor, to the bit, on the order in which threads run.
#include "cuda/reduce/reduce_plan.cuh"
#include "simulated_test.h"

namespace fastsparse::test {
namespace {

class ScheduleTest : public SimulatedTest {
 protected:
  int64_t one_of(const Indices& choices) {
    return choices[random_indices(1, std::ssize(choices)).front()];
  }

  Array inexact_numbers(int64_t size) {
    Numbers numbers = random_numbers(size, -9999, 9999);
    for (double& number : numbers) number /= 777;
    return upload(DType::kFloat32, numbers);
  }

  void expect_same_bits_in_any_order(const Problem& problem, const Array& out) {
    run(problem);
    const Numbers first = out.numbers();
    for (const sim::Order order : {sim::Order::kBackward, sim::Order::kShuffled}) {
      std::memset(out.data, sim::kJunk, out.size * sizeof(float));
      gpu.settings.order = order;
      run(problem);
      EXPECT_EQ(out.numbers(), first);
    }
    gpu.settings = {};
  }

  cuda::ReducePlan plan_of(const GatherReduce& problem) {
    return gpu.with_context([&](auto& context) { return cuda::plan_reduce(context, problem, 4); });
  }
};

TEST_P(ScheduleTest, AnyTuningGivesTheSameSums) {
  gpu.settings.order = sim::Order::kShuffled;
  for (int round = 0; round < 80; ++round) {
    gpu.tuning = {.l2_percent = one_of({1, 5, 60}),
                  .narrowest_tile = one_of({1, 64, 128}),
                  .reuse = one_of({1, 1000}),
                  .entries_per_group = one_of({1, 4, 100}),
                  .piece_steps = one_of({1, 3, 32}),
                  .most_slots = one_of({1, 7, 40, 1000}),
                  .warps_per_block = one_of({1, 3, 4})};
    indices_are_64_bit = round % 2 == 0;
    Indices lengths = random_indices(one_of({1, 9, 40}), one_of({2, 9, 70}));
    lengths.back() = one_of({0, 128, 129, 600});
    const Pattern pattern = random_pattern(lengths, one_of({1, 13, 50}));
    const int64_t width = one_of({1, 2, 4, 7, 12, 33, 64, 100, 132});
    GatherReduce problem = spmm(pattern, width);
    problem.longest_row = one_of({-1, 0, lengths.back()});
    run(problem);
    ASSERT_TRUE(matches(values_of(problem), sums(pattern, width), 0)) << "round " << round;

    const Array out = empty(DType::kFloat32, pattern.num_rows() * width);
    run(copy_messages(problem.csr, problem.x.data, static_cast<int>(width), out.data));
    ASSERT_TRUE(matches(out, sums(pattern, width), 0)) << "round " << round;
  }
}

TEST_P(ScheduleTest, BitsDoNotDependOnTheOrderOfThreads) {
  const Pattern pattern = skewed_pattern();
  GatherReduce problem = spmm(pattern, 12);
  problem.weights.data = inexact_numbers(pattern.num_entries()).data;
  expect_same_bits_in_any_order(problem, values_of(problem));

  const Array sums = empty(DType::kFloat32, pattern.num_rows() * 12);
  expect_same_bits_in_any_order(
      copy_messages(problem.csr, inexact_numbers(pattern.num_cols * 12).data, 12, sums.data), sums);

  const Array products = empty(DType::kFloat32, pattern.num_entries());
  expect_same_bits_in_any_order(Sddmm{.csr = problem.csr,
                                      .a = {problem.output.values.data, 0, 12},
                                      .b = problem.x,
                                      .width = 12,
                                      .out = products.data},
                                products);

  const Array totals = empty(DType::kFloat32, pattern.num_cols);
  const Scatter scatter{.index = problem.csr.col,
                        .num_groups = pattern.num_cols,
                        .x = {products.data, 0, 1},
                        .width = 1,
                        .output = {.values = {totals.data, 0, 1}}};
  expect_same_bits_in_any_order(scatter, totals);
  gpu.tuning.small_scatter = 0;  // which moves its tables from shared to device memory
  expect_same_bits_in_any_order(scatter, totals);
}

TEST_P(ScheduleTest, TilesAreTheWidestThatFitL2) {
  const auto tiles = [&](int64_t num_cols) {
    return plan_of(spmm(random_pattern({10 * num_cols}, num_cols), 128)).num_tiles;
  };
  EXPECT_EQ(tiles(70), 1);
  EXPECT_EQ(tiles(140), 2);
  EXPECT_EQ(tiles(280), 4);
  EXPECT_EQ(tiles(560), 1);  // nothing fits
}

TEST_P(ScheduleTest, OddRowsArePaddedOnlyIfTheyAreReread) {
  EXPECT_EQ(plan_of(spmm(random_pattern({500}, 10), 47)).pack_size, 4);
  EXPECT_EQ(plan_of(spmm(random_pattern({20}, 10), 47)).pack_size, 1);
}

TEST_P(ScheduleTest, DivisorIsExact) {
  Indices numbers{1, 2, 3, 7, 641, INT32_MAX, int64_t{1} << 32, (int64_t{1} << 62) + 1, INT64_MAX};
  for (int bits = 1; bits < 63; ++bits) {
    numbers.push_back(1 + random_indices(1, int64_t{1} << bits).front());
  }
  for (const int64_t divisor : numbers) {
    for (const int64_t number : numbers) {
      for (const int64_t dividend : {number - 1, number}) {
        const auto [quotient, remainder] = cuda::Divisor(divisor).divide(dividend);
        ASSERT_EQ(quotient, dividend / divisor);
        ASSERT_EQ(remainder, dividend % divisor);
      }
    }
  }
}

FS_SIMULATED_SUITE(ScheduleTest);

}  // namespace
}  // namespace fastsparse::test
