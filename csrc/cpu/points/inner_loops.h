// The interface of the inner loops over a PointTree, which each instruction set compiles.
#pragma once

#include <type_traits>

#include "cpu/points/point_tree.h"

namespace fastsparse::cpu {

// Distances are never negative, so their bits compare as they do. Indices beside them are as wide.
template <class Real>
using LaneInteger = std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>;

// How many queries share each pass of a scan over the leaves.
inline constexpr int kScanQueries = 16;

// A query collects candidates until it has this many, and then keeps the `most` nearest.
FS_INLINE int64_t candidate_capacity(int64_t most) {
  return 2 * most + kLeafPoints;
}

// The length of an array of candidates: a leaf may overfill it, and vectors run past its end.
FS_INLINE int64_t candidate_stride(int64_t most) {
  return candidate_capacity(most) + int64_t{2} * kLeafPoints;
}

// One thread's lists of neighbours.
class NeighborLists;

// Room for a query's neighbours, or null if the search must stop at this query.
int32_t* add_list(NeighborLists& lists, int64_t query, int64_t count);

template <class Real>
struct SearchRun {
  const NeighborSearch* problem = nullptr;
  Candidate<Real> limit;
  const PointTree<Real>* tree = nullptr;
  const int32_t* queries = nullptr;  // neighbours in space should follow each other
  int64_t num_queries = 0;
  int64_t most = 0;
  LaneInteger<Real>* arrays = nullptr;  // 2 * (kScanQueries + 1) arrays of candidates
  Candidate<Real>* spare = nullptr;     // one more
  NeighborLists* lists = nullptr;
};

// For lists so long that counting ranks would be slower.
template <class Real>
void sort_least(Candidate<Real>* candidates, int64_t count, int64_t least);
void sort_indices(int32_t* indices, int64_t count);

template <class Real>
struct FarthestRun {
  const Points* points = nullptr;
  const PointTree<Real>* tree = nullptr;
  Real* distances = nullptr;            // for each lane of the leaves
  Real* farthest_distances = nullptr;   // for each box
  int32_t* farthest_indices = nullptr;  // likewise
  int64_t* out = nullptr;               // already holds the first sample
  int64_t num_samples = 0;
};

// Each finishes the queries in turn, and returns false once `add_list` has returned null.
struct SearchKernels {
  bool (*of_floats)(const SearchRun<float>&);
  bool (*of_doubles)(const SearchRun<double>&);

  FS_INLINE bool operator()(const SearchRun<float>& run) const { return of_floats(run); }
  FS_INLINE bool operator()(const SearchRun<double>& run) const { return of_doubles(run); }
};

struct FarthestKernels {
  void (*of_floats)(const FarthestRun<float>&);
  void (*of_doubles)(const FarthestRun<double>&);

  FS_INLINE void operator()(const FarthestRun<float>& run) const { of_floats(run); }
  FS_INLINE void operator()(const FarthestRun<double>& run) const { of_doubles(run); }
};

}  // namespace fastsparse::cpu
