// Gives each column a random point, and averages the points back and forth between rows and
// columns. Rows of one community end up close together, and are then listed in the order of a k-d
// tree. That saves nearly as many misses as a multilevel partitioner would, for the cost of a few
// products.
#include "cpu/prepared/clustering.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/random.h"
#include "cpu/locality.h"

namespace fastsparse::cpu::prepared {
namespace {

constexpr int kAxes = 8;
constexpr int kRounds = 3;
// This many of a segment's entries say well enough where it belongs.
constexpr uint32_t kMostSamples = 32;

struct alignas(32) Point {
  std::array<float, kAxes> at{};

  FS_INLINE void add(const Point& other, float factor = 1) {
    for (int axis = 0; axis < kAxes; ++axis) at[axis] += factor * other.at[axis];
  }

  FS_INLINE void normalize() {
    float squares = 1e-20F;
    for (const float coordinate : at) squares += coordinate * coordinate;
    const float factor = 1 / std::sqrt(squares);
    for (float& coordinate : at) coordinate *= factor;
  }
};

struct Placed {
  std::array<float, kAxes> at;
  Segment segment;
};

template <class Index, class Visitor>
FS_INLINE void for_each_sample(const Index* col, const Segment& segment, const Visitor& visitor) {
  const uint32_t step = 1 + segment.length / (kMostSamples + 1);
  const Index* columns = col + segment.first_entry;
  for (uint32_t i = step == 1 ? 0 : segment.target % step; i < segment.length; i += step) {
    visitor(columns[i]);
  }
}

// Without their common part, which says nothing of communities and would outlast the rest.
void center(std::vector<Point>& points, const std::vector<float>& degrees) {
  Point sum;
  float total = 0;
  for (size_t column = 0; column < points.size(); ++column) {
    sum.add(points[column], degrees[column]);
    total += degrees[column];
  }
  for (Point& point : points) point.add(sum, -1 / total);
}

template <class Index>
std::vector<Placed> embed(Context& context, const Index* col, int64_t num_cols,
                          const std::vector<Segment>& segments) {
  std::vector<float> degrees(num_cols);
  for (const Segment& segment : segments) {
    for_each_sample(col, segment, [&](Index column) { ++degrees[column]; });
  }
  std::vector<Point> points(num_cols);
  Random random(0, 0);
  for (int64_t column = 0; column < num_cols; ++column) {
    const auto bits = static_cast<uint64_t>(random.below(INT64_MAX));
    for (int axis = 0; axis < kAxes; ++axis) {
      points[column].at[axis] = static_cast<int8_t>(bits >> (8 * axis));
    }
  }

  const int64_t count = std::ssize(segments);
  const int64_t num_tasks =
      lesser<int64_t>(lesser(context.num_threads(), 4), context.num_tasks_for(16 * count));
  std::vector<Placed> placed(count);
  std::vector<std::vector<Point>> sums(num_tasks);
  for (int round = 1; round <= kRounds; ++round) {
    center(points, degrees);
    context.for_each_task(num_tasks, [&](int64_t task, int /*worker*/) {
      if (round < kRounds) sums[task].assign(num_cols, Point{});
      for (int64_t i = count * task / num_tasks; i < count * (task + 1) / num_tasks; ++i) {
        Point point;
        for_each_sample(col, segments[i], [&](Index column) { point.add(points[column]); });
        point.normalize();
        if (round == kRounds) {
          placed[i] = {point.at, segments[i]};
        } else {
          for_each_sample(col, segments[i], [&](Index column) { sums[task][column].add(point); });
        }
      }
    });
    for (int64_t column = 0; column < num_cols && round < kRounds; ++column) {
      Point mean;
      for (const auto& part : sums) mean.add(part[column], 1 / greater(degrees[column], 1.0F));
      points[column] = mean;
    }
  }
  return placed;
}

// Halves at the mean of the widest axis, judged from a sample.
void sort_by_place(std::span<Placed> placed, int depth) {
  constexpr size_t kLeaf = 24;
  constexpr size_t kSamples = 24;
  if (placed.size() <= kLeaf || depth == 0) return;
  std::array<float, kAxes> sums{};
  std::array<float, kAxes> squares{};
  for (size_t sample = 0; sample < kSamples; ++sample) {
    const auto& at = placed[sample * placed.size() / kSamples].at;
    for (int axis = 0; axis < kAxes; ++axis) {
      sums[axis] += at[axis];
      squares[axis] += at[axis] * at[axis];
    }
  }
  for (int axis = 0; axis < kAxes; ++axis) squares[axis] -= sums[axis] * sums[axis] / kSamples;
  const auto axis = std::ranges::max_element(squares) - squares.begin();
  const float mean = sums[axis] / kSamples;
  size_t below = 0;
  for (Placed& each : placed) {  // without a branch, which would be mispredicted half the time
    const bool is_below = each.at[axis] < mean;
    std::swap(each, placed[below]);
    below += is_below ? 1 : 0;
  }
  if (below == 0 || below == placed.size()) below = placed.size() / 2;
  sort_by_place(placed.first(below), depth - 1);
  sort_by_place(placed.subspan(below), depth - 1);
}

// The share of the entries whose column has not come in the last few thousand, in some stretches.
template <class Index>
double miss_rate(const Index* col, int64_t num_cols, const std::vector<Segment>& segments) {
  constexpr int64_t kStretches = 32;
  constexpr int64_t kRecent = 2048;
  std::vector<uint8_t> stretch_of(num_cols);
  int64_t reads = 0;
  int64_t misses = 0;
  for (int64_t stretch = 1; stretch <= kStretches; ++stretch) {
    const int64_t limit = reads + kRecent;
    for (auto segment = segments.begin() + std::ssize(segments) * (stretch - 1) / kStretches;
         segment != segments.end() && reads < limit; ++segment) {
      for (const Index column : std::span(col + segment->first_entry, segment->length)) {
        misses += std::exchange(stretch_of[column], stretch) != stretch ? 1 : 0;
      }
      reads += segment->length + 1;
    }
  }
  return static_cast<double>(misses) / static_cast<double>(reads);
}

}  // namespace

bool cluster(Context& context, const Csr& csr, std::vector<Segment>& segments) {
  if (segments.empty()) return false;
  // A mesh, or a batch of small graphs, is in a good order already.
  if (!is_scattered(csr.col, 257, csr.num_cols / 16)) return false;
  return csr.col.visit([&](const auto* col) {
    std::vector<Placed> placed = embed(context, col, csr.num_cols, segments);
    sort_by_place(placed, 48);
    std::vector<Segment> ordered(segments.size());
    std::ranges::transform(placed, ordered.begin(), &Placed::segment);
    const double after = miss_rate(col, csr.num_cols, ordered);
    if (after > 0.85 * miss_rate(col, csr.num_cols, segments)) return false;
    segments = std::move(ordered);
    return true;
  });
}

}  // namespace fastsparse::cpu::prepared
