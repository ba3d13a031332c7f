// Neighbour search and farthest point sampling, against scans. Coordinates are whole numbers, so
// distances are exact and ties are common.
#include <algorithm>
#include <cmath>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

struct Cloud {
  Numbers coordinates;
  int64_t width = 0;
  Indices batch;

  int64_t size() const { return std::ssize(batch); }

  double distance(int64_t point, const Cloud& other, int64_t other_point) const {
    double sum = 0;
    for (int64_t axis = 0; axis < width; ++axis) {
      const double gap =
          coordinates[point * width + axis] - other.coordinates[other_point * width + axis];
      sum += gap * gap;
    }
    return sum;
  }
};

struct Rule {
  int64_t most = 0;
  double radius = INFINITY;
  bool skips_own = false;
  bool by_index = false;
};

// Each pair as its query and then its neighbour.
Indices scanned_pairs(const Cloud& points, const Cloud& queries, const Rule& rule) {
  Indices pairs;
  for (int64_t query = 0; query < queries.size(); ++query) {
    std::vector<std::pair<double, int64_t>> near;
    for (int64_t point = 0; point < points.size(); ++point) {
      if (points.batch[point] != queries.batch[query]) continue;
      if (rule.skips_own && point == query) continue;
      const double distance = points.distance(point, queries, query);
      if (distance < rule.radius * rule.radius) near.emplace_back(distance, point);
    }
    const int64_t kept = std::min(rule.most, std::ssize(near));
    std::partial_sort(near.begin(), near.begin() + kept, near.end());
    Indices neighbors;
    for (int64_t i = 0; i < kept; ++i) neighbors.push_back(near[i].second);
    if (rule.by_index) std::ranges::sort(neighbors);
    for (const int64_t neighbor : neighbors) pairs.insert(pairs.end(), {query, neighbor});
  }
  return pairs;
}

void add_scanned_samples(const Cloud& cloud, Span example, int64_t count, Indices& samples) {
  Numbers distances(example.size(), INFINITY);
  for (int64_t i = 0; i < count; ++i) {
    samples.push_back(example.begin + (std::ranges::max_element(distances) - distances.begin()));
    distances[samples.back() - example.begin] = -1;
    for (int64_t j = 0; j < example.size(); ++j) {
      distances[j] =
          std::min(distances[j], cloud.distance(example.begin + j, cloud, samples.back()));
    }
  }
}

class PointsTest : public KernelTest, PairAllocator {
 protected:
  Cloud random_cloud(const Indices& sizes, int64_t width, int64_t extent) {
    Cloud cloud{.width = width};
    for (int64_t i = 0; i < std::ssize(sizes); ++i)
      cloud.batch.insert(cloud.batch.end(), sizes[i], i);
    cloud.coordinates = random_numbers(cloud.size() * width, -extent, extent);
    return cloud;
  }

  Points points_of(const Cloud& cloud, DType dtype) {
    const bool is_batch = cloud.batch.back() > 0;
    return {upload(dtype, cloud.coordinates).data,
            cloud.size(),
            cloud.width,
            dtype == DType::kFloat64,
            "x",
            is_batch ? upload(cloud.batch, "batch") : IndexArray{}};
  }

  int64_t* numbers(int64_t count) { return static_cast<int64_t*>(device->allocate(8 * count)); }

  void check_search(const Cloud& points, const Cloud& queries, const Rule& rule, DType dtype) {
    const Points uploaded = points_of(points, dtype);
    const NeighborSearch problem{
        .points = uploaded,
        .queries = &points == &queries ? uploaded : points_of(queries, dtype),
        .most = std::min(rule.most, points.size()),
        .radius = rule.radius,
        .skips_own = rule.skips_own,
        .by_index = rule.by_index,
        .first_pair = numbers(queries.size() + 1),
        .result = this};
    run(problem);
    Indices actual;
    for (int64_t i = 0; i < num_pairs_; ++i) {
      actual.insert(actual.end(), {pairs_.query[i], pairs_.neighbor[i]});
    }
    EXPECT_EQ(problem.first_pair[queries.size()], num_pairs_);
    EXPECT_TRUE(actual == scanned_pairs(points, queries, rule))
        << points.width << " wide, " << rule.most << " within " << rule.radius;
  }

 private:
  Pairs allocate(int64_t count) override {
    num_pairs_ = count;
    return pairs_ = {numbers(count), numbers(count)};
  }

  Pairs pairs_;
  int64_t num_pairs_ = 0;
};

TEST_P(PointsTest, SmallExamplesAreScanned) {
  for (const int64_t width : {1, 3, 19}) {
    const Cloud cloud = random_cloud({1, 0, 16, 17, 90, 2}, width, 4);
    const DType dtype = width == 1 ? DType::kFloat64 : DType::kFloat32;
    check_search(cloud, cloud, {.most = 5, .skips_own = true}, dtype);
    check_search(cloud, cloud, {.most = 40}, dtype);
    check_search(cloud, cloud, {7, 3.0 + static_cast<double>(width) / 2, true, true}, dtype);
    check_search(cloud, random_cloud({3, 2, 0, 21, 5}, width, 6), {.most = 3}, dtype);
  }
}

TEST_P(PointsTest, WidePointsAreScannedHoweverMany) {
  const Cloud cloud = random_cloud({70, 1100}, 17, 1);
  check_search(cloud, cloud, {.most = 8, .skips_own = true}, DType::kFloat32);
  check_search(cloud, random_cloud({3, 30}, 17, 1), {.most = 1}, DType::kFloat64);
}

TEST_P(PointsTest, ATreeEqualsAScan) {
  const Cloud space = random_cloud({2100}, 3, 12);
  check_search(space, space, {.most = 9, .skips_own = true}, DType::kFloat32);
  check_search(space, space, {12, 3, false, true}, DType::kFloat32);
  const Cloud planes = random_cloud({37, 2070, 300}, 2, 40);
  const Cloud queries = random_cloud({5, 100, 70, 1}, 2, 60);
  check_search(planes, queries, {.most = 50}, DType::kFloat64);
  check_search(planes, queries, {9999, 30, false, true}, DType::kFloat32);
}

// A GPU orders 2,048 points at a time. These examples end before, on and after such a border.
TEST_P(PointsTest, LargeExamplesAmongSmallOnes) {
  const Cloud cloud = random_cloud({2047, 1, 3, 17000, 0, 40, 1390, 5}, 3, 30);
  const Cloud queries = random_cloud({20, 2, 2, 60, 3, 9, 2100, 4}, 3, 33);
  check_search(cloud, queries, {.most = 6}, DType::kFloat32);
}

// The tree serves the queries in the plane, and those beside it end up scanning.
TEST_P(PointsTest, WidePointsOfWhichSomeLieInAPlane) {
  Cloud cloud = random_cloud({16400}, 16, 9);
  Cloud queries = random_cloud({40}, 16, 9);
  for (Cloud* each : {&cloud, &queries}) {
    Numbers& numbers = each->coordinates;
    for (size_t i = 2; i < numbers.size() / 2; ++i) {
      if (i % 16 >= 2) numbers[i] = numbers[i - 2];
    }
  }
  check_search(cloud, queries, {.most = 5}, DType::kFloat32);
  check_search(cloud, queries, {9999, 20, false, true}, DType::kFloat64);
}

TEST_P(PointsTest, ListsLongerThanRanksAreCountedFor) {
  const Cloud cloud = random_cloud({2500}, 3, 20);
  const Cloud queries = random_cloud({64}, 3, 20);
  check_search(cloud, queries, {.most = 700}, DType::kFloat32);
  check_search(cloud, queries, {1200, 99, false, true}, DType::kFloat64);
}

TEST_P(PointsTest, EqualPointsAndAnOutlier) {
  Cloud cloud = random_cloud({2100}, 3, 0);
  cloud.coordinates[3000] = 0x1p40;
  check_search(cloud, cloud, {.most = 4, .skips_own = true}, DType::kFloat32);
  check_search(cloud, cloud, {4, 1, true, true}, DType::kFloat32);
}

TEST_P(PointsTest, FarthestPointsEqualAScan) {
  const Indices sizes{1, 0, 70, 4200, 9};
  const Indices counts{1, 0, 70, 50, 0};
  for (const auto& [width, dtype] : {std::pair{3, DType::kFloat32}, {2, DType::kFloat64}}) {
    // The plane has only 9 positions, so most of its samples are duplicates.
    const Cloud cloud = random_cloud(sizes, width, width == 3 ? 5 : 1);
    Indices expected;
    for (int64_t i = 0, begin = 0; i < std::ssize(sizes); begin += sizes[i++]) {
      add_scanned_samples(cloud, {begin, begin + sizes[i]}, counts[i], expected);
    }
    const FarthestPoints problem{points_of(cloud, dtype), upload(random_pattern(counts, 1)),
                                 nullptr, numbers(std::ssize(expected))};
    run(problem);
    EXPECT_EQ(Indices(problem.out, problem.out + expected.size()), expected);
  }
}

TEST_P(PointsTest, InspectionNamesTheRow) {
  EXPECT_EQ(fault_of(InspectPoints{points_of({{0, 1, 2, NAN}, 2, {0, 0}}, DType::kFloat32)}),
            "x[1] holds NaN or an infinity, but it must be finite");
  EXPECT_EQ(fault_of(InspectPoints{points_of({{0, 1, 2}, 1, {0, 2, 1}}, DType::kFloat64)}),
            "batch[2] is 1 after 2, but it must be sorted in ascending order");
}

FS_KERNEL_SUITE(PointsTest);

}  // namespace
}  // namespace fastsparse::test
