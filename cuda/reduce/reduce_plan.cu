#include "cuda/reduce/reduce_plan.cuh"

#include "cuda/pack.cuh"
#include "cuda/reduce/pad_rows.h"

namespace fastsparse::cuda {
namespace {

constexpr int64_t kSectorBytes = 32;
constexpr int64_t kLineBytes = 128;
constexpr int64_t kWidestTile = int64_t{kWarpSize} * kWidestLoad;

bool rereads_rows(const Context& context, const Csr& csr) {
  return csr.num_entries / context.tuning().reuse >= csr.num_cols;
}

// The widest tile, in bytes, whose share of x stays in L2. If none does, narrow tiles would only
// reread the indices.
int64_t tile_bytes(const Context& context, const Csr& csr, int64_t row_bytes) {
  if (!rereads_rows(context, csr)) return kWidestTile;
  const int64_t budget = context.l2_bytes() * context.tuning().l2_percent / 100;
  const int64_t narrowest = greater<int64_t>(context.tuning().narrowest_tile, kWidestLoad);
  for (int64_t bytes = kWidestTile; bytes >= narrowest; bytes /= 2) {
    if (csr.num_cols * lesser(bytes, row_bytes) <= budget) return bytes;
  }
  return kWidestTile;
}

void plan_features(Context& context, const GatherReduce& problem, int widest_pack,
                   ReducePlan& plan) {
  const DenseShape shape{problem.dtype, problem.num_slices, problem.csr.num_cols, problem.width};
  const int64_t bytes = element_bytes(problem.dtype);
  const int64_t tile = tile_bytes(context, problem.csr, shape.row_bytes());
  const auto fits_packs = [&](const auto& rows) {
    return widest_row_access(rows, problem.width, bytes) >= widest_pack * bytes;
  };

  // A tile that straddles cache lines takes up twice its size.
  const bool tiles_for_l2 = tile < lesser(shape.row_bytes(), kWidestTile);
  const bool straddles = tiles_for_l2 && problem.x.row_stride * bytes % kLineBytes != 0;
  const bool pads = widest_pack > 1 && (straddles || !fits_packs(problem.x)) &&
                    repays_padding(context, shape, problem.csr.num_entries);
  plan.x = pads ? pad_rows(context, problem.x, shape, tiles_for_l2 ? kLineBytes : kSectorBytes)
                : problem.x;
  plan.pack_size = pads || fits_packs(problem.x) ? widest_pack : 1;
  plan.stores_packs =
      fits_packs(problem.output.values) && address_of(problem.output.aux) % kWidestLoad == 0;

  const int64_t packs = ceil_div(problem.width, plan.pack_size);
  plan.group = {lesser(ceil_log2(lesser(packs, tile / (plan.pack_size * bytes))), kLogWarpSize)};
  const int64_t tiles_per_slice = ceil_div(packs, plan.group.size());
  plan.tiles_per_slice = Divisor(tiles_per_slice);
  plan.num_tiles = problem.num_slices * tiles_per_slice;
}

void plan_entries(const Tuning& tuning, const GatherReduce& problem, ReducePlan& plan) {
  const Csr& csr = problem.csr;
  const int64_t mean_length = csr.num_entries / csr.num_rows;
  const int log_groups = floor_log2(mean_length / tuning.entries_per_group);
  plan.team = {lesser(plan.group.log_size + log_groups, kLogWarpSize)};

  const int groups = plan.team.size() / plan.group.size();
  plan.long_rows = {csr.num_entries, tuning.piece_steps * groups * kLoadsInFlight,
                    ceil_div(tuning.most_slots, plan.num_tiles)};
  if (in_range(problem.longest_row, plan.long_rows.piece_length() + 1)) {
    plan.long_rows = LongRows::uncut(csr.num_entries);  // which leaves nothing to join
  }
  const int64_t num_slots = plan.long_rows.num_slots();

  // One warp joins all the slots of a row. A launch to shorten that chain pays when the rows are
  // giants on average, or when the input is so large that the launch costs nothing beside it.
  const bool has_giants = mean_length > 64 * plan.long_rows.piece_length();
  if (has_giants || num_slots * plan.num_tiles > tuning.most_slots / 8) {
    plan.log_prejoin_length = ceil_log2(num_slots) / 2;
  }
}

// Finishing one tile before the next keeps its share of x in L2. Where there is nothing to keep,
// or the slices are interleaved in memory, neighbouring warps share their indices instead.
bool runs_tile_after_tile(const GatherReduce& problem) {
  if (problem.num_slices > 1) return problem.x.slice_stride >= problem.x.row_stride;
  return problem.csr.num_entries > problem.csr.num_cols;
}

}  // namespace

ReducePlan plan_reduce(Context& context, const GatherReduce& problem, int widest_pack) {
  ReducePlan plan;
  plan_features(context, problem, widest_pack, plan);
  plan_entries(context.tuning(), problem, plan);
  const int64_t row_jobs = ceil_div(problem.csr.num_rows, plan.team.per_warp());
  const int64_t num_slots = plan.long_rows.num_slots();
  plan.reduce_order = {plan.num_tiles, num_slots + row_jobs, runs_tile_after_tile(problem)};
  plan.join_order = {plan.num_tiles, num_slots, true};
  plan.warps_per_block =
      static_cast<int>(lesser<int64_t>(context.tuning().warps_per_block, kMostReduceWarps));
  return plan;
}

}  // namespace fastsparse::cuda
