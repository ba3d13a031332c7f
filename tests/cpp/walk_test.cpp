// Random walks.
#include <gmock/gmock.h>

#include <algorithm>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

class WalkTest : public KernelTest {
 protected:
  RandomWalk walks_of(const Pattern& pattern, const Indices& start, int64_t length) {
    auto* seed = static_cast<int64_t*>(device->allocate(8));
    *seed = 7;
    return {upload(pattern), upload(start, "start"), length, seed,
            static_cast<int64_t*>(device->allocate(8 * std::ssize(start) * (length + 1)))};
  }
};

TEST_P(WalkTest, EachWalkFollowsItsOwnStream) {
  for (const bool wide : {false, true}) {
    indices_are_64_bit = wide;
    const Pattern pattern = random_pattern(random_indices(300, 5), 300);
    for (const auto& [count, length] : {std::pair{0, 3}, {5, 0}, {3001, 7}}) {
      const Indices start = random_indices(count, 300);
      const RandomWalk problem = walks_of(pattern, start, length);
      run(problem);
      Indices expected;
      for (int64_t walk = 0; walk < count; ++walk) {
        Random random(7, walk);
        expected.push_back(start[walk]);
        for (int step = 0; step < length; ++step) {
          const int64_t node = expected.back();
          const int64_t degree = pattern.rowptr[node + 1] - pattern.rowptr[node];
          expected.push_back(
              degree == 0 ? node : pattern.col[pattern.rowptr[node] + random.below(degree)]);
        }
      }
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), problem.nodes));
    }
  }
}

TEST_P(WalkTest, OnlyTheLastStepLeavesTheRows) {
  const Pattern wide{{0, 1}, {4}, 5};
  const RandomWalk one_step = walks_of(wide, {0}, 1);
  run(one_step);
  EXPECT_EQ(one_step.nodes[1], 4);
  EXPECT_EQ(fault_of(walks_of(wide, {0}, 2)), "col[0] is 4, outside the valid range [0, 0]");
}

TEST_P(WalkTest, FaultsLeaveEveryNodeInRange) {
  const RandomWalk bad_start = walks_of({{0, 1, 2}, {1, 0}, 2}, {-1}, 2);
  EXPECT_THAT(fault_of(bad_start), StartsWith("start[0] is -1"));
  EXPECT_EQ(Indices(bad_start.nodes, bad_start.nodes + 3), (Indices{0, 1, 0}));
  const RandomWalk bad_column = walks_of({{0, 1, 2}, {1, 2}, 2}, {0}, 2);
  EXPECT_THAT(fault_of(bad_column), StartsWith("col[1] is 2"));
  EXPECT_EQ(Indices(bad_column.nodes, bad_column.nodes + 3), (Indices{0, 1, 1}));
  EXPECT_THAT(fault_of(walks_of({{0, 9, 2}, {1, 0}, 2}, {0}, 1)), StartsWith("rowptr[1] is 9"));
}

FS_KERNEL_SUITE(WalkTest);

}  // namespace
}  // namespace fastsparse::test
