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
    compute_range({point, point + 1}, faults);
  }

  // Axis by axis, so that the points share the work that an axis needs.
  template <class Faults>
  FS_INLINE void compute_range(Span range, Faults& faults) const {
    if (points.is_double) {
      find_cells<double>(range, faults);
    } else {
      find_cells<float>(range, faults);
    }
  }

 private:
  template <class Real, class Faults>
  FS_INLINE void find_cells(Span range, Faults& faults) const {
    constexpr double kMostCells = 0x1p62;
    constexpr double kLongAxis = 0x1p16;  // where float32 begins to blur the cells
    for (int64_t point = range.begin; point < range.end; ++point) cells[point] = 0;
    int64_t stride = 1;
    for (int64_t axis = 0; axis < points.width; ++axis) {
      const Real side = static_cast<const Real*>(sizes)[axis];
      const Real origin = static_cast<const Real*>(start)[axis];
      const Real limit = static_cast<const Real*>(end)[axis];
      const bool is_long = (limit - origin) / side > kLongAxis;
      const auto sides_to = [=](Real position) -> double {
        return is_long ? (double{position} - origin) / side : (position - origin) / side;
      };
      const double last = sides_to(limit);
      if (!(side > 0 && (1 + greater(last, -last)) * static_cast<double>(stride) < kMostCells)) {
        faults.report(Fault{Fault::Kind::kBadGrid, sizes_name, axis});
        return;
      }
      const int64_t count = static_cast<int64_t>(last) + 1;
      for (int64_t point = range.begin; point < range.end; ++point) {
        const double own = sides_to(points.row<Real>(point)[axis]);
        const bool is_on_grid = own > -1 && own < kMostCells && static_cast<int64_t>(own) < count;
        if (!is_on_grid) {
          faults.report(Fault{Fault::Kind::kOffGrid, points.name, point, axis});
          return;
        }
        cells[point] += static_cast<int64_t>(own) * stride;
      }
      stride *= count;
    }
  }
};

}  // namespace fastsparse
