#pragma once

#include <vector>

#include "core/point_rules.h"
#include "cpu/context.h"
#include "cpu/points/point_tree.h"

namespace fastsparse::cpu {

// A permutation of the points that moves only those within `ranges`. In each of these, the points
// of every node of a PointTree come to lie together in space.
const int32_t* kd_order(Context& context, const Points& points, std::vector<Span> ranges);

}  // namespace fastsparse::cpu
