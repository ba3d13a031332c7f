#pragma once

#include "core/problems/points.h"

namespace fastsparse {

// The cell of a regular grid that holds each point, with axis 0 varying fastest. Cells are counted
// from `start` and towards zero, and a point outside the grid is not clamped.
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
    int64_t cell = 0;
    int64_t stride = 1;
    for (int64_t axis = 0; axis < points.width; ++axis) {
      const Real side = static_cast<const Real*>(sizes)[axis];
      const Real origin = static_cast<const Real*>(start)[axis];
      const Real last = (static_cast<const Real*>(end)[axis] - origin) / side;
      const Real own = (points.row<Real>(point)[axis] - origin) / side;
      const double extent = 1.0 + greater(last, -last) + greater(own, -own) / 2;
      if (!(side > 0 && extent * static_cast<double>(greater(stride, -stride)) < kMostCells)) {
        faults.report(Fault{Fault::Kind::kBadGrid, sizes_name, axis});
        return 0;
      }
      cell = plus(cell, times(static_cast<int64_t>(own), stride));
      stride *= static_cast<int64_t>(last) + 1;
    }
    return cell;
  }
};

}  // namespace fastsparse
