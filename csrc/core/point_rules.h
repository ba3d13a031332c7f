// What both devices agree on about points: distance, order, and how a k-d tree splits them.
//
// A distance is the sum of the squared differences, added axis by axis with fused multiply-adds.
// The distance to a box is the same sum over the gaps. Rounding is monotonic, so that never exceeds
// the distance to a point in the box, and a search that prunes by it equals a scan to the bit.
#pragma once

#include "core/problems/points.h"
#include "core/random.h"

namespace fastsparse {

inline constexpr int kLeafPoints = 16;
inline constexpr int32_t kNoPoint = INT32_MAX;

// Of two points at one distance, that with the lower index is the nearer. A box stands for its
// points with its distance and their least index, so that even equal points are pruned.
template <class Real>
struct Candidate {
  Real distance;
  int32_t index;

  FS_INLINE bool operator<(const Candidate& other) const {
    return distance < other.distance || (distance == other.distance && index < other.index);
  }

  // What is less than this lies strictly inside the radius. Without a limit, so does a point whose
  // distance overflows.
  static Candidate limit_of(double radius) {
    const double square = radius * radius;
    if (square > kLargest<Real>) return {kInfinite<Real>, kNoPoint};
    return {static_cast<Real>(square), 0};
  }
};

// A tree pays where it has more leaves than a point has orthants around it.
inline bool suits_tree(int64_t num_points, int64_t width) {
  return width <= 16 && num_points >= greater<int64_t>(256, int64_t{kLeafPoints} << width);
}

// Orders the points of one node of a k-d tree along the axis on which a sample of them is widest.
// Trees are cut by count and never by position, so no outlier or clump can unbalance one.
template <class Real>
class Split {
 public:
  // `index_at(i)` is the node's point number i, of `count`.
  template <class IndexAt>
  FS_INLINE Split(const Points& points, int64_t count, IndexAt index_at)
      : width_(points.width), column_(points.row<Real>(0)) {
    const Real* sample[kSamples];
    FS_UNROLL
    for (int i = 0; i < kSamples; ++i) sample[i] = points.row<Real>(index_at(i * count / kSamples));
    Real widest = -1;
    for (int64_t axis = 0; axis < width_; ++axis) {
      Real low = sample[0][axis];
      Real high = low;
      FS_UNROLL
      for (int i = 1; i < kSamples; ++i) {
        low = lesser(low, sample[i][axis]);
        high = greater(high, sample[i][axis]);
      }
      if (high - low > widest) {
        widest = high - low;
        column_ = points.row<Real>(0) + axis;
        origin_ = median(sample[2][axis], sample[7][axis], sample[12][axis]);
      }
    }
  }

  // The leading bits of the offset from a typical point, in the order of the numbers.
  FS_INLINE uint32_t key(int64_t point) const {
    const auto bits = bit_cast<int64_t>(static_cast<double>(column_[point * width_] - origin_));
    return static_cast<uint32_t>((bits ^ ((bits >> 63) | INT64_MIN)) >> 32);
  }

 private:
  static constexpr int kSamples = 16;

  int64_t width_;
  const Real* column_;
  Real origin_ = 0;
};

FS_INLINE int64_t first_sample(const FarthestPoints& problem, int64_t example, Span cloud) {
  if (problem.seed == nullptr) return cloud.begin;
  return cloud.begin + Random(*problem.seed, example).below(cloud.size());
}

}  // namespace fastsparse
