#pragma once

#include "core/problems/points.h"

namespace fastsparse {

// The cell of a regular grid that holds each point, with axis 0 varying fastest. The cells run
// from `start` up to the one that holds `end`. They count towards zero, so the first also takes
// a point that lies less than its side below `start`. A point in none of them is a fault.
struct GridCells {
  Points points;
  // One number for each axis, of the points' type.
  const void* sizes = nullptr;
  const void* start = nullptr;
  const void* end = nullptr;
  const char* sizes_name = nullptr;
  int64_t* cells = nullptr;

  FS_INLINE int64_t size() const { return points.count; }

  template <class Faults>
  FS_INLINE void compute(int64_t point, Faults& faults) const {
    cells[point] =
        points.is_double ? cell_of<double>(point, faults) : cell_of<float>(point, faults);
  }

 private:
  template <class Real, class Faults>
  FS_INLINE int64_t cell_of(int64_t point, Faults& faults) const {
    constexpr double kMostCells = 0x1p62;
    constexpr double kLongAxis = 0x1p16;  // where float32 begins to blur the cells
    int64_t cell = 0;
    int64_t stride = 1;
    for (int64_t axis = 0; axis < points.width; ++axis) {
      const Real side = static_cast<const Real*>(sizes)[axis];
      const Real origin = static_cast<const Real*>(start)[axis];
      const Real limit = static_cast<const Real*>(end)[axis];
      const Real position = points.row<Real>(point)[axis];
      double last = (limit - origin) / side;
      double own = (position - origin) / side;
      if (last > kLongAxis) {
        last = (double{limit} - origin) / side;
        own = (double{position} - origin) / side;
      }
      if (!(side > 0 && (1 + greater(last, -last)) * static_cast<double>(stride) < kMostCells)) {
        faults.report(Fault{Fault::Kind::kBadGrid, sizes_name, axis});
        return 0;
      }
      const int64_t count = static_cast<int64_t>(last) + 1;
      const bool is_on_grid = own > -1 && own < kMostCells && static_cast<int64_t>(own) < count;
      if (!is_on_grid) {
        faults.report(Fault{Fault::Kind::kOffGrid, points.name, point, axis});
        return 0;
      }
      cell += static_cast<int64_t>(own) * stride;
      stride *= count;
    }
    return cell;
  }
};

}  // namespace fastsparse
