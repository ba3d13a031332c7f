// Neighbour search and sampling in clouds of points. core/point_rules.h defines distance and order.
#pragma once

#include "core/checked.h"

namespace fastsparse {

// The contiguous rows of a float32 or float64 matrix: fewer than 2^31, and at least one wide.
struct Points {
  const void* data = nullptr;
  int64_t count = 0;
  int64_t width = 1;
  bool is_double = false;
  const char* name = nullptr;
  IndexArray batch;  // the example of each point; where absent, all lie in example 0

  template <class Real>
  FS_INLINE const Real* row(int64_t point) const {
    return static_cast<const Real*>(data) + point * width;
  }

  FS_INLINE int64_t example(int64_t point) const { return batch.present() ? batch[point] : 0; }

  // The points of an example. Whatever the batch holds, they lie within the matrix.
  FS_INLINE Span of_example(int64_t id) const {
    if (!batch.present()) return {0, id == 0 ? count : 0};
    const int64_t begin = first_where(0, [&](int64_t other) { return other >= id; });
    return {begin, first_where(begin, [&](int64_t other) { return other > id; })};
  }

  bool is_same_as(const Points& other) const {
    return data == other.data && count == other.count && batch.data == other.batch.data;
  }

  // Calls `visitor.operator()<Real>()` with the type of the coordinates.
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return is_double ? visitor.template operator()<double>() : visitor.template operator()<float>();
  }

 private:
  template <class Predicate>
  FS_INLINE int64_t first_where(int64_t low, Predicate holds) const {
    for (int64_t high = count; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (holds(batch[middle])) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

// Checks that the coordinates are finite and that the batch ascends. It precedes the problems
// below. A GPU goes on after a fault, so there they stay safe whatever the coordinates are. They
// wait before they rely on a batch, which raises its fault.
struct InspectPoints {
  Points points;
  bool is_one_example = false;  // as the points that they are paired with have no batch

  FS_INLINE int64_t size() const { return points.count; }

  template <class Faults>
  FS_INLINE void compute(int64_t point, Faults& faults) const {
    const bool finite = points.is_double ? all_finite(points.row<double>(point), points.width)
                                         : all_finite(points.row<float>(point), points.width);
    if (!finite) faults.report(Fault{Fault::Kind::kNotFinite, points.name, point});
    if (point > 0 && points.example(point) < points.example(point - 1)) {
      faults.report(Fault{Fault::Kind::kUnsorted, points.batch.name, point, points.example(point),
                          points.example(point - 1)});
    }
    if (is_one_example && points.example(point) != 0) {
      faults.report(
          Fault{Fault::Kind::kLoneBatch, points.batch.name, point, points.example(point)});
    }
  }
};

struct Pairs {
  int64_t* query = nullptr;
  int64_t* neighbor = nullptr;
};

// How many pairs there are is known only half-way through a search.
class PairAllocator {
 public:
  virtual Pairs allocate(int64_t count) = 0;

 protected:
  ~PairAllocator() = default;
};

struct Image;
struct ImageBox;
struct Lattice;

// For a search among periodic images, in float64: a pair whose squared distance is above
// `surely_inside` counts only if `is_inside` of periodic.h says so.
struct ImageCutoff {
  double surely_inside = kInfinite<double>;
  double radius = 0;
  const double* atoms = nullptr;
  const Lattice* lattices = nullptr;
  const ImageBox* boxes = nullptr;
  const Image* images = nullptr;
};

// For each query in turn, the `most` nearest points of its example that lie within `radius`.
struct NeighborSearch {
  Points points;
  Points queries;                 // of the same type and width
  int64_t most = 0;               // at most the number of points
  double radius = 0;              // infinity sets no limit
  bool skips_own = false;         // whether a query leaves out its own point
  const int32_t* own = nullptr;   // that point for each query; where absent, the one of its index
  bool by_index = false;          // the order of a query's pairs, which is otherwise near to far
  int64_t* first_pair = nullptr;  // queries.count + 1 pointers
  PairAllocator* result = nullptr;
  ImageCutoff cutoff;

  // The index of no point if none is left out.
  FS_INLINE int32_t skipped(int64_t query) const {
    if (!skips_own) return -1;
    return own != nullptr ? own[query] : static_cast<int32_t>(query);
  }
};

// Farthest point sampling of each example. After the first, a sample is the point, of those not yet
// taken, whose distance to the nearest sample is greatest, and of several such the first.
struct FarthestPoints {
  Points points;                  // not empty, unless there are no samples
  Csr samples;                    // the part of `out` that each example fills
  const int64_t* seed = nullptr;  // device memory. If null, an example starts at its first point
  int64_t* out = nullptr;
};

}  // namespace fastsparse
