// How a gather-reduce is shared out. The plan follows from shapes, alignment and the size of L2
// alone, so it needs no look at the device and its results repeat to the bit. A caller who knows
// that no row is long saves the slots, and gets the same bits.
//
//   tile    the features of one slice that a group covers; each tile is a pass over the entries
//   group   the lanes that read one row of x together, one pack each
//   team    the groups that share a short row, taking its entries in turn
//   slot    a warp that takes a piece of a long row; see core/long_rows.h
#pragma once

#include "core/long_rows.h"
#include "core/problems/reduce.h"
#include "cuda/coordinates.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {

inline constexpr int kMostReduceWarps = 4;  // per block
inline constexpr int kLoadsInFlight = 4;    // per lane

struct Assignment {
  int64_t tile;
  int64_t job;
};

// One warp for every job of every tile.
class WarpOrder {
 public:
  WarpOrder() = default;
  WarpOrder(int64_t num_tiles, int64_t num_jobs, bool tile_after_tile)
      : num_warps_(num_tiles * num_jobs),
        inner_(tile_after_tile ? num_jobs : num_tiles),
        tile_after_tile_(tile_after_tile) {}

  FS_INLINE int64_t num_warps() const { return num_warps_; }

  FS_DEVICE Assignment of(int64_t warp) const {
    const auto [outer, inner] = inner_.divide(warp);
    return tile_after_tile_ ? Assignment{outer, inner} : Assignment{inner, outer};
  }

 private:
  int64_t num_warps_ = 0;
  Divisor inner_;
  bool tile_after_tile_ = true;
};

struct ReducePlan {
  DenseInput x;                              // the problem's own, or a padded copy
  const unsigned* weights_differ = nullptr;  // from the kept ones; null if there are none
  int pack_size = 1;
  bool stores_packs = false;
  Team group;
  Team team;
  int64_t num_tiles = 0;
  Divisor tiles_per_slice;
  LongRows long_rows;
  int log_prejoin_length = 0;  // if not 0, runs of that many slots are joined first
  int warps_per_block = kMostReduceWarps;
  WarpOrder reduce_order;  // the slots, then one job for each warp's worth of rows
  WarpOrder join_order;    // the slots
};

// `widest_pack` is the most elements that the reducer takes at once. May queue a copy of x.
ReducePlan plan_reduce(Context& context, const GatherReduce& problem, int widest_pack);

}  // namespace fastsparse::cuda
