#pragma once

#include <cstdint>

namespace fastsparse::cuda {

// The constants behind the launch plans. Any positive values give right results, though not the
// same rounding. `python -m benchmarks tuning` sweeps them.
struct Tuning {
  int64_t l2_percent = 60;        // the share of L2 that one feature tile of x may fill
  int64_t narrowest_tile = 128;   // in bytes; narrower tiles reread the indices too often
  int64_t reuse = 8;              // gathers per row of x from which tiling or padding it pays
  int64_t entries_per_group = 4;  // of a row of average length
  int64_t piece_steps = 32;       // the most batches of loads that a team makes for one row
  int64_t most_slots = 1 << 19;   // of all tiles together; bounds the scratch memory of long rows
  int64_t warps_per_block = 4;    // of the gather-reduce kernels; at most 4
  // A scatter takes atomics in place of a sort up to either of these.
  int64_t narrow_scatter = 8;       // features
  int64_t small_scatter = 1 << 22;  // elements of the source, and of the result
};

}  // namespace fastsparse::cuda
