// Copies the ordered points into leaves, and bounds the nodes from the leaves up.
#include "cuda/points/point_tree.cuh"

#include <bit>

#include "cuda/points/kd_order.h"

namespace fastsparse::cuda {
namespace {

using Counter = unsigned long long;  // as atomicMax has it

// A block bounds that many levels, which end in one node.
constexpr int kLevelsPerBlock = 9;
constexpr int kBoxThreads = 1 << (kLevelsPerBlock - 1);

// Where the batch descends, the result is more than the number of points.
__global__ void largest_example_kernel(Points points, Counter* largest) {
  const int64_t point = thread_index();
  if (point >= points.count) return;
  const int64_t id = points.example(point);
  if (point > 0 && id == points.example(point - 1)) return;
  const bool descends = point > 0 && id < points.example(point - 1);
  atomicMax(largest,
            static_cast<Counter>(descends ? points.count + 1 : points.of_example(id).size()));
}

template <class Real>
__global__ void leaf_kernel(Points points, const int32_t* order, PointTree<Real> tree) {
  const int64_t position = thread_index();
  if (position >= ceil_div(points.count, kLeafPoints) * kLeafPoints) return;
  // Spare lanes repeat the last point, and so leave the boxes as they are.
  const int64_t source = lesser(position, points.count - 1);
  const int64_t index = order != nullptr ? order[source] : source;
  tree.indices[position] = position == source ? static_cast<int32_t>(index) : kNoPoint;
  for (int64_t axis = 0; axis < tree.width; ++axis) {
    const Real value = points.row<Real>(index)[axis];
    tree.point(position)[axis * kLeafPoints] = is_finite(value) ? value : 0;
  }
}

// One axis of the box of a level's node.
template <class Real>
FS_DEVICE void fill_box(const PointTree<Real>& tree, int64_t num_leaves, int level, int64_t number,
                        int64_t axis) {
  const int64_t node = (tree.first_leaf >> level) + number;
  Real low = kInfinite<Real>;
  Real high = -kInfinite<Real>;
  int32_t least = kNoPoint;
  if (level == 0) {
    for (int64_t i = number * kLeafPoints; i < (number + 1) * kLeafPoints; ++i) {
      low = lesser(low, tree.point(i)[axis * kLeafPoints]);
      high = greater(high, tree.point(i)[axis * kLeafPoints]);
      least = lesser(least, tree.indices[i]);
    }
  } else {
    for (int64_t i = 0; i < 2 && (2 * number + i) << (level - 1) < num_leaves; ++i) {
      low = lesser(low, tree.boxes[((2 * node + i) * tree.width + axis) * 2]);
      high = greater(high, tree.boxes[((2 * node + i) * tree.width + axis) * 2 + 1]);
      least = lesser(least, tree.least_indices[2 * node + i]);
    }
  }
  tree.boxes[(node * tree.width + axis) * 2] = low;
  tree.boxes[(node * tree.width + axis) * 2 + 1] = high;
  if (axis == 0) tree.least_indices[node] = least;
}

template <class Real>
__global__ __launch_bounds__(kBoxThreads) void box_kernel(PointTree<Real> tree, int64_t num_leaves,
                                                          int level) {
  for (int64_t count = kBoxThreads; count > 0 && level < tree.num_levels; count /= 2, ++level) {
    for (int64_t item = threadIdx.x; item < count * tree.width; item += kBoxThreads) {
      const int64_t number = block_index() * count + item / tree.width;
      if (number << level >= num_leaves) break;
      fill_box(tree, num_leaves, level, number, item % tree.width);
    }
    __syncthreads();
  }
}

}  // namespace

int64_t largest_example(Context& context, const Points& points) {
  if (!points.batch.present()) return points.count;
  auto* largest = context.scratch().allocate<int64_t>(1);
  context.fill_bytes(largest, 0, sizeof(int64_t));
  launch(context, largest_example_kernel, {points.count}, points,
         reinterpret_cast<Counter*>(largest));
  const int64_t size = context.read(largest);
  return size <= points.count ? size : 0;
}

int levels_for(int64_t num_points) {
  const int64_t num_leaves = greater<int64_t>(ceil_div(num_points, kLeafPoints), 1);
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(num_leaves - 1))) + 1;
}

template <class Real>
PointTree<Real> plant_tree(Context& context, const Points& points, int64_t largest,
                           int num_levels) {
  Scratch& scratch = context.scratch();
  const int64_t num_leaves = ceil_div(points.count, kLeafPoints);
  PointTree<Real> tree{
      .width = points.width,
      .coordinates = scratch.allocate<Real>(num_leaves * points.width * kLeafPoints),
      .indices = scratch.allocate<int32_t>(num_leaves * kLeafPoints),
      .num_levels = num_levels,
      .first_leaf = int64_t{1} << (levels_for(points.count) - 1)};
  const int32_t* order = largest > 0 ? kd_order<Real>(context, points, largest) : nullptr;
  launch(context, leaf_kernel<Real>, {num_leaves * kLeafPoints}, points, order, tree);
  if (num_levels == 0) return tree;

  const int64_t num_nodes = tree.first_leaf + num_leaves;
  tree.boxes = scratch.allocate<Real>(num_nodes * points.width * 2);
  tree.least_indices = scratch.allocate<int32_t>(num_nodes);
  for (int level = 0; level < num_levels; level += kLevelsPerBlock) {
    const int64_t count = ceil_div(num_leaves, int64_t{1} << level);
    launch(context, box_kernel<Real>, {count, kBoxThreads}, tree, num_leaves, level);
  }
  return tree;
}

template PointTree<float> plant_tree(Context&, const Points&, int64_t, int);
template PointTree<double> plant_tree(Context&, const Points&, int64_t, int);

}  // namespace fastsparse::cuda
