#pragma once

#include "core/checked.h"
#include "core/random.h"

namespace fastsparse {

// One walk from each start. A step moves along an entry of the current row, chosen uniformly, and
// stays put in an empty row or at a fault. A faulty start counts as 0; the matrix has a row 0.
struct RandomWalk {
  Csr csr;
  IndexArray start;
  int64_t length = 0;
  const int64_t* seed = nullptr;  // device memory
  int64_t* nodes = nullptr;       // (start.size, length + 1)
};

// Both devices walk with this, so one seed gives the same walks on each. A step has two halves,
// each with one load that is likely to miss the cache.
class Walker {
 public:
  Walker() = default;

  template <class Faults>
  FS_INLINE Walker(const RandomWalk& problem, int64_t walk, Faults& faults)
      : random_(*problem.seed, walk),
        node_(greater<int64_t>(checked_index(problem.start, walk, problem.csr.num_rows, faults),
                               0)) {}

  FS_INLINE int64_t node() const { return node_; }

  // Returns the entry that `advance` will follow, or kNoIndex.
  template <class Faults>
  FS_INLINE int64_t choose(const Csr& csr, Faults& faults) {
    const Span span = checked_span(csr, node_, faults);
    entry_ = span.size() > 0 ? span.begin + random_.below(span.size()) : kNoIndex;
    return entry_;
  }

  // Only the last step may reach a column that is not also a row.
  template <class Faults>
  FS_INLINE void advance(const Csr& csr, bool is_last, Faults& faults) {
    if (entry_ == kNoIndex) return;
    const int64_t bound = is_last ? csr.num_cols : lesser(csr.num_rows, csr.num_cols);
    const int64_t next = checked_index(csr.col, entry_, bound, faults);
    if (next != kNoIndex) node_ = next;
  }

 private:
  Random random_;
  int64_t node_ = 0;
  int64_t entry_ = kNoIndex;
};

}  // namespace fastsparse
