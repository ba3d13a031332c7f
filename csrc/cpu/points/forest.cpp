#include "cpu/points/forest.h"

#include <algorithm>

namespace fastsparse::cpu {
namespace {

template <class Real>
PointTree<Real> shape_of(const TreePlan& plan, int64_t width) {
  PointTree<Real> tree{.width = width, .num_leaves = ceil_div(plan.points.size(), kLeafPoints)};
  if (!plan.has_boxes) return tree;
  int64_t count = tree.num_leaves;
  do {
    count = ceil_div(count, kFan);
    tree.first_group[tree.num_levels + 1] = static_cast<int32_t>(tree.num_groups() + count);
    ++tree.num_levels;
  } while (count > 1);
  return tree;
}

template <class Real>
void fill_leaf(const PointTree<Real>& tree, int64_t leaf, const Points& points,
               const int32_t* order, int64_t count) {
  Real* coordinates = tree.leaf(leaf);
  int32_t* indices = tree.indices + leaf * kLeafPoints;
  if (count < kLeafPoints) {
    std::fill_n(coordinates, tree.width * kLeafPoints, kInfinite<Real>);
    std::fill_n(indices, kLeafPoints, kNoPoint);
  }
  for (int64_t lane = 0; lane < count; ++lane) {
    indices[lane] = order[lane];
    const Real* row = points.row<Real>(order[lane]);
    for (int64_t axis = 0; axis < tree.width; ++axis) {
      coordinates[axis * kLeafPoints + lane] = row[axis];
    }
  }
}

// What a box encloses: `count` points, whose two bounds are the same, or as many boxes.
template <class Real>
struct Contents {
  const Real* lower = nullptr;
  const Real* upper = nullptr;
  int64_t axis_stride = 0;
  const int32_t* indices = nullptr;
  int64_t count = 0;
};

template <class Real>
void fill_box(const PointTree<Real>& tree, int level, int64_t box, const Contents<Real>& contents) {
  const int64_t group = tree.first_group[level] + box / kFan;
  Real* bounds = tree.group(group) + box % kFan;
  for (int64_t axis = 0; axis < tree.width; ++axis, bounds += int64_t{2} * kFan) {
    Real low = kInfinite<Real>;
    Real high = -kInfinite<Real>;
    for (int64_t i = 0; i < contents.count; ++i) {
      low = lesser(low, contents.lower[axis * contents.axis_stride + i]);
      high = greater(high, contents.upper[axis * contents.axis_stride + i]);
    }
    bounds[0] = low;
    bounds[kFan] = high;
  }
  int32_t least = kNoPoint;
  for (int64_t i = 0; i < contents.count; ++i) least = lesser(least, contents.indices[i]);
  tree.least_indices[group * kFan + box % kFan] = least;
}

// All but the boxes of the leaves.
template <class Real>
void fill_other_boxes(const PointTree<Real>& tree) {
  int64_t count = tree.num_leaves;
  for (int level = 0; level < tree.num_levels; ++level, count = ceil_div(count, kFan)) {
    for (int64_t box = 0; level > 0 && box < count; ++box) {
      const int64_t group = tree.first_group[level - 1] + box;
      fill_box<Real>(tree, level, box,
                     {tree.group(group), tree.group(group) + kFan, int64_t{2} * kFan,
                      tree.least_indices + group * kFan, kFan});
    }
    for (int64_t box = count; box % kFan != 0; ++box) fill_box<Real>(tree, level, box, {});
  }
}

}  // namespace

std::vector<Span> examples_of(const Points& points) {
  std::vector<Span> examples;
  for (int64_t begin = 0, end = 0; begin < points.count; begin = end) {
    end = points.batch.present() ? begin + 1 : points.count;
    while (end < points.count && points.batch[end] == points.batch[begin]) ++end;
    examples.push_back({begin, end});
  }
  return examples;
}

template <class Real>
std::vector<PointTree<Real>> plant_forest(Context& context, const Points& points,
                                          const int32_t* order,
                                          const std::vector<TreePlan>& plans) {
  std::vector<PointTree<Real>> trees;
  std::vector<int64_t> first_leaf{0};
  int64_t num_groups = 0;
  for (const TreePlan& plan : plans) {
    trees.push_back(shape_of<Real>(plan, points.width));
    first_leaf.push_back(first_leaf.back() + trees.back().num_leaves);
    num_groups += trees.back().num_groups();
  }
  const int64_t num_leaves = first_leaf.back();
  Scratch& scratch = context.scratch();
  const PointTree<Real> all{
      .width = points.width,
      .coordinates = scratch.allocate<Real>(num_leaves * points.width * kLeafPoints),
      .indices = scratch.allocate<int32_t>(num_leaves * kLeafPoints),
      .boxes = scratch.allocate<Real>(num_groups * points.width * 2 * kFan),
      .least_indices = scratch.allocate<int32_t>(num_groups * kFan)};
  for (int64_t i = 0, group = 0; i < std::ssize(trees); group += trees[i++].num_groups()) {
    trees[i].coordinates = all.leaf(first_leaf[i]);
    trees[i].indices = all.indices + first_leaf[i] * kLeafPoints;
    trees[i].boxes = all.group(group);
    trees[i].least_indices = all.least_indices + group * kFan;
  }

  context.for_each_range(num_leaves, points.width * kLeafPoints, [&](int64_t begin, int64_t end) {
    auto i = std::ranges::upper_bound(first_leaf, begin) - first_leaf.begin() - 1;
    for (int64_t number = begin; number < end; ++number) {
      while (number >= first_leaf[i + 1]) ++i;
      const PointTree<Real>& tree = trees[i];
      const int64_t leaf = number - first_leaf[i];
      const int64_t first = plans[i].points.begin + leaf * kLeafPoints;
      const int64_t count = lesser<int64_t>(plans[i].points.end - first, kLeafPoints);
      fill_leaf(tree, leaf, points, order + first, count);
      if (tree.num_levels == 0) continue;
      fill_box<Real>(tree, 0, leaf,
                     {tree.leaf(leaf), tree.leaf(leaf), kLeafPoints, order + first, count});
    }
  });
  for (const PointTree<Real>& tree : trees) fill_other_boxes(tree);
  return trees;
}

template std::vector<PointTree<float>> plant_forest(Context&, const Points&, const int32_t*,
                                                    const std::vector<TreePlan>&);
template std::vector<PointTree<double>> plant_forest(Context&, const Points&, const int32_t*,
                                                     const std::vector<TreePlan>&);

}  // namespace fastsparse::cpu
