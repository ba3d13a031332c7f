// Searches of ascending arrays. On any other contents they still end, and stay within their range.
#pragma once

#include "core/views.h"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {

// The first position in [low, high) that holds at least `key`, or `high`.
FS_DEVICE int64_t lower_bound(const IndexArray& array, int64_t low, int64_t high, int64_t key) {
  while (low < high) {
    const int64_t middle = low + ((high - low) >> 1);
    if (array[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// `row_of_entry` by a whole warp with one `entry`: a million rows take four dependent loads.
FS_DEVICE int64_t warp_row_of_entry(const Csr& csr, int64_t entry) {
  int64_t row = 0;
  int64_t candidates = csr.num_rows;
  while (candidates > 1) {
    const int64_t step = (candidates + kWarpSize - 1) >> kLogWarpSize;
    const int64_t probe = lane_index() * step;
    const bool starts_in_time = 0 < probe && probe < candidates && csr.rowptr[row + probe] <= entry;
    const int64_t skipped = lanes_where(starts_in_time).count() * step;
    row += skipped;
    candidates = lesser(step, candidates - skipped);
  }
  return row;
}

}  // namespace fastsparse::cuda
