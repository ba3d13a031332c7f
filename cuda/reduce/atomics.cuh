// What the kernels that reduce by integer atomics share.
#pragma once

#include "cuda/coordinates.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {

using AtomicWord = unsigned long long;  // the type in CUDA's signatures

// Most candidates lose to what is there already, and a read is cheaper than an atomic.
template <class Word>
FS_DEVICE void raise_to(Word* target, Word candidate) {
  if (candidate > *static_cast<volatile Word*>(target)) atomicMax(target, candidate);
}

// Accesses to one address take turns, reads too. So large groups get several copies of their
// targets, among which the rows are dealt out in runs.
class Copies {
 public:
  Copies(int64_t num_rows, int64_t num_groups)
      : log_count_(greater(lesser(floor_log2(num_rows / num_groups / kRowsPerCopy), kLogMostCopies),
                           ceil_log2(num_rows) - kLogMostRows)),
        log_rows_(greater(ceil_log2(num_rows) - log_count_, kLogRun)) {}

  FS_INLINE int64_t count() const { return int64_t{1} << log_count_; }
  // No copy gets more than 2^log_rows() rows.
  FS_INLINE int log_rows() const { return log_rows_; }
  FS_DEVICE int64_t of(int64_t row) const { return row >> kLogRun & (count() - 1); }

 private:
  static constexpr int64_t kRowsPerCopy = 1024;  // of an average group
  static constexpr int kLogMostCopies = 8;
  static constexpr int kLogMostRows = 31;  // that a fixed-point sum can take
  static constexpr int kLogRun = kLogWarpSize;

  int log_count_;
  int log_rows_;
};

}  // namespace fastsparse::cuda
