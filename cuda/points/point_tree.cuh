// A complete binary k-d tree over all the points of a batch. Points move only within their example,
// so a search keeps to its example by position. A node that straddles two bounds them both.
#pragma once

#include <cmath>

#include "core/point_rules.h"
#include "cuda/context.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {

// Nodes are numbered as in a heap: the children of n are 2n and 2n + 1, and leaf i is first_leaf +
// i.
template <class Real>
struct PointTree {
  int64_t width = 0;
  Real* coordinates = nullptr;  // (leaves, width, kLeafPoints), finite even after a fault
  int32_t* indices = nullptr;   // (leaves, kLeafPoints), with kNoPoint in the spare lanes

  int num_levels = 0;  // that have boxes, from the leaves up
  int64_t first_leaf = 0;
  Real* boxes = nullptr;  // (nodes, width, 2): the lower and the upper bound
  int32_t* least_indices = nullptr;

  // The point's coordinates lie kLeafPoints apart.
  FS_DEVICE Real* point(int64_t position) const {
    return coordinates + position / kLeafPoints * width * kLeafPoints + position % kLeafPoints;
  }

  FS_DEVICE int32_t node(int level, int64_t position) const {
    return static_cast<int32_t>((first_leaf + position / kLeafPoints) >> level);
  }

  FS_DEVICE Real distance_to_box(int64_t node, const Real* point, int64_t stride) const {
    const Real* bounds = boxes + node * width * 2;
    Real sum = 0;
    for (int64_t axis = 0; axis < width; ++axis) {
      const Real own = point[axis * stride];
      const Real gap = clamped(own, bounds[2 * axis], bounds[2 * axis + 1]) - own;
      sum = plus_square(sum, gap);
    }
    return sum;
  }

  static FS_DEVICE Real plus_square(Real sum, Real x) {
    if constexpr (sizeof(Real) == 4) {
      return fmaf(x, x, sum);
    } else {
      return fma(x, x, sum);
    }
  }
};

// The number of points in the largest example. With a batch, it waits for the device. That raises
// the fault of an unsorted one, unless another thread has taken it; then the result is 0.
int64_t largest_example(Context& context, const Points& points);

// The levels up to the first whose nodes hold that many points.
int levels_for(int64_t num_points);

// `largest` is that of `largest_example`. If it is 0, the points keep their order.
template <class Real>
PointTree<Real> plant_tree(Context& context, const Points& points, int64_t largest, int num_levels);

}  // namespace fastsparse::cuda
