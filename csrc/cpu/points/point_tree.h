// The points of one example, laid out for vector loads. The tree is complete and needs no links:
// box i of one level covers the group i of the level below, or on level 0 the leaf i.
#pragma once

#include <cstdint>

#include "core/point_rules.h"

namespace fastsparse::cpu {

inline constexpr int kFan = 8;

// Spare lanes hold kNoPoint, at an infinite distance from everything.
template <class Real>
struct PointTree {
  static constexpr int kMostLevels = 10;

  int64_t width = 0;
  int64_t num_leaves = 0;
  Real* coordinates = nullptr;  // (leaves, width, kLeafPoints)
  int32_t* indices = nullptr;   // (leaves, kLeafPoints)

  int num_levels = 0;  // none where the leaves are only scanned. The last has one group
  int32_t first_group[kMostLevels + 1] = {};
  Real* boxes = nullptr;             // (groups, width, 2, kFan): the lower and the upper bounds
  int32_t* least_indices = nullptr;  // (groups, kFan)

  FS_INLINE int64_t num_groups() const { return first_group[num_levels]; }
  FS_INLINE Real* leaf(int64_t number) const { return coordinates + number * width * kLeafPoints; }
  FS_INLINE Real* group(int64_t number) const { return boxes + number * width * 2 * kFan; }
};

}  // namespace fastsparse::cpu
