#pragma once

#include <vector>

#include "cpu/context.h"
#include "cpu/points/point_tree.h"

namespace fastsparse::cpu {

// The points of each example that has any.
std::vector<Span> examples_of(const Points& points);

struct TreePlan {
  Span points;  // positions in the order
  bool has_boxes = false;
};

// A tree for each plan, in scratch memory.
template <class Real>
std::vector<PointTree<Real>> plant_forest(Context& context, const Points& points,
                                          const int32_t* order, const std::vector<TreePlan>& plans);

}  // namespace fastsparse::cpu
