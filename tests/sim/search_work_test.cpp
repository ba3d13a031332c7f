// The work of a neighbour search, in distances to points and boxes. The linker counts them: each
// axis of one is a call of fmaf.
#include <cmath>
#include <functional>
#include <string>

#include "simulated_test.h"

namespace {
int64_t num_multiply_adds = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {
float __real_fmaf(float a, float b, float c);

float __wrap_fmaf(float a, float b, float c) {
  ++num_multiply_adds;
  return __real_fmaf(a, b, c);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace fastsparse::test {
namespace {

using Coordinate = std::function<double(int64_t point, int64_t axis)>;

class SearchWorkTest : public SimulatedTest, PairAllocator {
 protected:
  // Enough for two passes above the chunks.
  static constexpr int64_t kPoints = 20000;
  static constexpr int64_t kQueries = 64;

  double uniform() { return static_cast<double>(random_indices(1, 1 << 20)[0]) * 0x1p-20; }

  Points cloud_of(int64_t count, int64_t width, const Coordinate& coordinate) {
    Numbers numbers(count * width);
    for (int64_t i = 0; i < count * width; ++i) numbers[i] = coordinate(i / width, i % width);
    return {upload(DType::kFloat32, numbers).data, count, width, false, "x"};
  }

  void search(const Points& points, const Points& queries, int64_t most, double radius = INFINITY) {
    run(NeighborSearch{.points = points,
                       .queries = queries,
                       .most = most,
                       .radius = radius,
                       .first_pair = gpu.Scratch::allocate<int64_t>(queries.count + 1),
                       .result = this});
  }

  // For the 8 nearest neighbours of a sample of the points.
  int64_t distances_per_query(int64_t width, const Coordinate& coordinate) {
    const Points points = cloud_of(kPoints, width, coordinate);
    const Indices chosen = random_indices(kQueries, kPoints);
    const Points queries = cloud_of(kQueries, width, [&](int64_t query, int64_t axis) {
      return points.row<float>(chosen[query])[axis];
    });
    num_multiply_adds = 0;
    search(points, queries, 8);
    EXPECT_GE(num_multiply_adds, 8 * width * kQueries) << "they are not being counted";
    return num_multiply_adds / width / kQueries;
  }

 private:
  Pairs allocate(int64_t count) override {
    return {gpu.Scratch::allocate<int64_t>(count), gpu.Scratch::allocate<int64_t>(count)};
  }
};

TEST_P(SearchWorkTest, NoShapeOfCloudComesNearAScan) {
  const std::pair<const char*, Coordinate> clouds[] = {
      {"cube", [&](int64_t, int64_t) { return uniform(); }},
      {"equal points", [](int64_t, int64_t) { return 1; }},
      {"lattice", [](int64_t i, int64_t axis) { return i >> (5 * axis) & 31; }},
      {"clusters of all sizes",
       [&](int64_t i, int64_t axis) {
         return static_cast<double>((i % 7 * (axis + 2)) % 7) + uniform() / (1 << (i % 7 * 3));
       }},
      {"plane and outliers", [&](int64_t i, int64_t axis) {
         return i % 50 == 0 ? 1e9 * (uniform() - 0.5) : axis == 0 ? 0 : uniform();
       }}};
  for (const auto& [name, coordinate] : clouds) {
    EXPECT_LT(distances_per_query(3, coordinate), 250) << name;
  }
}

TEST_P(SearchWorkTest, WidePointsAreScannedOnlyIfTheyFillTheirSpace) {
  const Numbers directions = random_numbers(2 * 16);
  double u = 0;
  double v = 0;
  const auto plane = [&](int64_t /*point*/, int64_t axis) {
    if (axis == 0) std::tie(u, v) = std::pair{uniform(), uniform()};
    return u * directions[axis] + v * directions[16 + axis];
  };
  EXPECT_LT(distances_per_query(16, plane), 250);
  EXPECT_NEAR(distances_per_query(16, [&](int64_t, int64_t) { return uniform(); }), kPoints,
              0.1 * kPoints);
}

TEST_P(SearchWorkTest, AnAbsurdRadiusIsRefusedWithoutCounting) {
  const Points points = cloud_of(280000, 1, [](int64_t i, int64_t) { return i % 32 == 0 ? 9 : 0; });
  num_multiply_adds = 0;
  try {
    search(points, points, points.count, 1);
    FAIL();
  } catch (const std::runtime_error& error) {
    const std::string message = error.what();
    ASSERT_THAT(message, ::testing::StartsWith("[memory] fastsparse::test: there are about "));
    EXPECT_NEAR(std::stod(message.substr(message.find("about") + 5)), 7.37e10, 1e9);
  }
  EXPECT_LE(num_multiply_adds, 1 << 20);
}

// As when another thread has taken the fault.
TEST_P(SearchWorkTest, AnUnsortedBatchIsNotOrdered) {
  const Coordinate anywhere = [&](int64_t, int64_t) { return uniform(); };
  Points sorted = cloud_of(5000, 2, anywhere);
  Points unsorted = cloud_of(5000, 2, anywhere);
  sorted.batch = upload(Indices(5000, 1), "batch");
  unsorted.batch = upload(random_indices(5000, 3), "batch");
  search(sorted, unsorted, 2);
  num_multiply_adds = 0;
  search(unsorted, sorted, 2);
  EXPECT_EQ(num_multiply_adds, 0);
}

FS_SIMULATED_SUITE(SearchWorkTest);

}  // namespace
}  // namespace fastsparse::test
