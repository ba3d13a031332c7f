// Builds the tree from the top. One radix sort splits all the nodes of a level.
#include "cuda/points/point_tree.cuh"

#include <bit>

#include "cuda/device_wide.h"

namespace fastsparse::cuda {
namespace {

using Counter = unsigned long long;  // as atomicMax has it

__global__ void largest_example_kernel(Points points, Counter* largest) {
  const int64_t point = thread_index();
  if (point >= points.count) return;
  if (point > 0 && points.example(point) == points.example(point - 1)) return;
  atomicMax(largest, static_cast<Counter>(points.of_example(points.example(point)).size()));
}

__global__ void number_kernel(int64_t count, uint64_t* order) {
  const int64_t position = thread_index();
  if (position < count) order[position] = position;
}

// A key holds where the point's part of its node begins, and below that its place along the axis.
template <class Real>
__global__ void key_kernel(Points points, int64_t node_size, KeyedValues<uint64_t> pairs) {
  const int64_t position = thread_index();
  if (position >= points.count) return;
  const Span example = points.of_example(points.example(position));
  const int64_t node_begin = position / node_size * node_size;
  const int64_t begin = clamped(example.begin, node_begin, position);
  const int64_t end = clamped(example.end, position + 1, node_begin + node_size);
  const uint64_t* order = pairs.values;
  const Split<Real> split(points, end - begin,
                          [&](int64_t i) { return static_cast<int64_t>(order[begin + i]); });
  pairs.keys[position] =
      static_cast<uint64_t>(begin) << 32 | split.key(static_cast<int64_t>(order[position]));
}

template <class Real>
const uint64_t* kd_order(Context& context, const Points& points, int64_t largest) {
  const int64_t count = points.count;
  const auto new_array = [&] { return context.scratch().allocate<uint64_t>(count); };
  KeyedValues<uint64_t> pairs{new_array(), new_array()};
  KeyedValues<uint64_t> spare{new_array(), new_array()};
  launch(context, number_kernel, {count}, count, pairs.values);
  const int bits = 32 + static_cast<int>(std::bit_width(static_cast<uint64_t>(count)));
  // An example crosses at most one border between nodes of its own size. The first sort cuts there.
  const int top = levels_for(largest) - 1;
  for (int level = points.batch.present() ? top + 1 : top; level > 0; --level) {
    const int64_t node_size = level > top ? count : int64_t{kLeafPoints} << level;
    launch(context, key_kernel<Real>, {count}, points, node_size, pairs);
    radix_sort(context, pairs, spare, count, bits);
  }
  return pairs.values;
}

template <class Real>
__global__ void leaf_kernel(Points points, const uint64_t* order, PointTree<Real> tree) {
  const int64_t position = thread_index();
  if (position >= ceil_div(points.count, kLeafPoints) * kLeafPoints) return;
  // Spare lanes repeat the last point, and so leave the boxes as they are.
  const int64_t source = lesser(position, points.count - 1);
  const int64_t index = order != nullptr ? static_cast<int64_t>(order[source]) : source;
  tree.indices[position] = position == source ? static_cast<int32_t>(index) : kNoPoint;
  for (int64_t axis = 0; axis < tree.width; ++axis) {
    const Real value = points.row<Real>(index)[axis];
    tree.point(position)[axis * kLeafPoints] = is_finite(value) ? value : 0;
  }
}

// A thread takes one axis of one node.
template <class Real>
__global__ void box_kernel(PointTree<Real> tree, int level, int64_t count, int64_t num_below) {
  const int64_t number = thread_index() / tree.width;
  const int64_t axis = thread_index() % tree.width;
  if (number >= count) return;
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
    for (int64_t i = 0; i < 2 && 2 * number + i < num_below; ++i) {
      low = lesser(low, tree.boxes[((2 * node + i) * tree.width + axis) * 2]);
      high = greater(high, tree.boxes[((2 * node + i) * tree.width + axis) * 2 + 1]);
      least = lesser(least, tree.least_indices[2 * node + i]);
    }
  }
  tree.boxes[(node * tree.width + axis) * 2] = low;
  tree.boxes[(node * tree.width + axis) * 2 + 1] = high;
  if (axis == 0) tree.least_indices[node] = least;
}

}  // namespace

int64_t largest_example(Context& context, const Points& points) {
  if (!points.batch.present()) return points.count;
  auto* largest = context.scratch().allocate<int64_t>(1);
  context.fill_bytes(largest, 0, sizeof(int64_t));
  launch(context, largest_example_kernel, {points.count}, points,
         reinterpret_cast<Counter*>(largest));
  return context.read(largest);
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
  const uint64_t* order = largest > 0 ? kd_order<Real>(context, points, largest) : nullptr;
  launch(context, leaf_kernel<Real>, {num_leaves * kLeafPoints}, points, order, tree);
  if (num_levels == 0) return tree;

  const int64_t num_nodes = tree.first_leaf + num_leaves;
  tree.boxes = scratch.allocate<Real>(num_nodes * points.width * 2);
  tree.least_indices = scratch.allocate<int32_t>(num_nodes);
  int64_t num_below = 0;
  for (int level = 0; level < num_levels; ++level) {
    const int64_t count = ceil_div(num_leaves, int64_t{1} << level);
    launch(context, box_kernel<Real>, {count * points.width}, tree, level, count, num_below);
    num_below = count;
  }
  return tree;
}

template PointTree<float> plant_tree(Context&, const Points&, int64_t, int);
template PointTree<double> plant_tree(Context&, const Points&, int64_t, int);

}  // namespace fastsparse::cuda
