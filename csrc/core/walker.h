#pragma once

#include "core/checked.h"
#include "core/problems/indices.h"
#include "core/problems/walk.h"
#include "core/random.h"

namespace fastsparse {

// node2vec's weights, of which the greatest is 1.
struct WalkBias {
  double around = 1;
  double back = 1;
  double away = 1;
  bool is_uniform = true;
  bool columns_ascend = false;

  FS_INLINE explicit WalkBias(const RandomWalk& problem)
      : around(lesser(1.0, lesser(problem.p, problem.q))),
        back(around / problem.p),
        away(around / problem.q),
        is_uniform(problem.p == 1 && problem.q == 1),
        columns_ascend(problem.columns_ascend ||
                       (problem.inspection != nullptr &&
                        (*problem.inspection & InspectPattern::kColumnsUnsorted) == 0)) {}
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
  FS_INLINE int64_t entry() const { return entry_; }

  // Returns the entry that `advance` will propose, or kNoIndex.
  template <class Faults>
  FS_INLINE int64_t choose(const Csr& csr, Faults& faults) {
    row_ = checked_span(csr, node_, faults);
    entry_ = row_.size() > 0 ? any_entry() : kNoIndex;
    return entry_;
  }

  // Only the last step may reach a column that is not also a row.
  template <class Faults>
  FS_INLINE void advance(const Csr& csr, const WalkBias& bias, bool is_last, Faults& faults) {
    if (entry_ == kNoIndex) return;
    if (!bias.is_uniform) {
      if (previous_ != kNoIndex) entry_ = biased_entry(csr, bias);
      previous_ = node_;
      previous_row_ = row_;
    }
    const int64_t bound = is_last ? csr.num_cols : lesser(csr.num_rows, csr.num_cols);
    const int64_t next = checked_index(csr.col, entry_, bound, faults);
    if (next != kNoIndex) node_ = next;
  }

 private:
  FS_INLINE int64_t any_entry() { return row_.begin + random_.below(row_.size()); }

  // Rejection sampling. Once that has cost as much as a pass over the row, such a pass draws from
  // the same distribution, so that no choice of p and q can stall a walk.
  FS_INLINE int64_t biased_entry(const Csr& csr, const WalkBias& bias) {
    int64_t entry = entry_;
    for (int64_t trial = 0; trial <= row_.size(); ++trial, entry = any_entry()) {
      const int64_t next = csr.col[entry];
      const double height = random_.fraction();
      if (next != previous_) {  // the search is needed only between the two weights
        if (height <= lesser(bias.around, bias.away)) return entry;
        if (height > greater(bias.around, bias.away)) continue;
      }
      if (height <= weight(csr, bias, next)) return entry;
    }
    double total = 0;
    for (int64_t other = row_.begin; other < row_.end; ++other) {
      const double own = weight(csr, bias, csr.col[other]);
      total += own;
      if (random_.fraction() * total <= own) entry = other;
    }
    return entry;
  }

  FS_INLINE double weight(const Csr& csr, const WalkBias& bias, int64_t next) const {
    if (next == previous_) return bias.back;
    int64_t low = previous_row_.begin;
    int64_t high = previous_row_.end;
    while (bias.columns_ascend && high - low > 1) {
      const int64_t middle = low + (high - low) / 2;
      (csr.col[middle] <= next ? low : high) = middle;
    }
    while (low < high && csr.col[low] != next) ++low;
    return low < high ? bias.around : bias.away;
  }

  Random random_;
  int64_t node_ = 0;
  int64_t entry_ = kNoIndex;
  int64_t previous_ = kNoIndex;
  Span row_;
  Span previous_row_;
};

}  // namespace fastsparse
