// The kernels of gather-reduce; reduce_plan.cuh has the vocabulary.
//
// `reduce_kernel` finishes the short rows and leaves one state per slot of each long row, which
// `join_kernel` merges in a fixed order. Until then a long row holds NaN. It stays so if a piece
// met a bad column, or if bad pointers led a slot to another row.
#pragma once

#include "cuda/faults.cuh"
#include "cuda/reduce/reduce_entries.cuh"
#include "cuda/search.cuh"

namespace fastsparse::cuda {

// Scratch memory, by tile and then by slot. Nothing in it is read before it is written.
template <class State>
struct Slots {
  int64_t* rows;  // the long row that the slot holds a sound piece of, or kNoIndex
  State* states;  // one per lane of a group
};

// Called by the lanes of one group.
template <class Reducer, int kPack>
FS_DEVICE void store_row(const GatherReduce& problem, const ReducePlan& plan, TilePlace place,
                         int64_t row, int64_t count, RowState<Reducer, kPack> state,
                         bool is_faulty) {
  const int64_t feature = place.feature + int64_t{plan.group.rank()} * kPack;
  if (feature >= problem.width) return;
  if (is_faulty) state = state.empty();
  if (problem.tag_by_column && problem.csr.col.present()) state.rename_tags(problem.csr.col);
  const ReduceOutput& output = problem.output;
  state.result(output, count, is_faulty)
      .store(output, output.values.offset(place.slice, row) + feature, problem.width - feature,
             plan.stores_packs);
}

// Sums fit 64 registers, and so 32 warps on a multiprocessor. Larger states may take 128.
template <class Reducer>
inline constexpr int kResidentBlocks = sizeof(typename Reducer::State) == 4 ? 8 : 4;

template <class Reducer, int kPack>
__global__ void __launch_bounds__(kMostReduceWarps* kWarpSize, kResidentBlocks<Reducer>)
    reduce_kernel(GatherReduce problem, ReducePlan plan, Slots<RowState<Reducer, kPack>> slots,
                  FaultSink faults) {
  const int64_t warp = warp_index();
  if (warp >= plan.reduce_order.num_warps()) return;
  const auto [tile, job] = plan.reduce_order.of(warp);
  const Csr& csr = problem.csr;
  const int64_t num_slots = plan.long_rows.num_slots();
  const bool is_slot = job < num_slots;
  const Team team = is_slot ? Team{} : plan.team;
  const int64_t slot = tile * num_slots + job;

  const int64_t row = is_slot ? warp_row_of_entry(csr, plan.long_rows.entry_at(job))
                              : (job - num_slots) * team.per_warp() + team.index_in_warp();
  const Span span = row < csr.num_rows ? quickly_checked_span(csr, row, faults) : Span{};
  const bool is_long = plan.long_rows.is_long(span);
  Span entries = is_long ? Span{} : span;
  if (is_slot) {
    entries = plan.long_rows.piece_of(span, job);
    // All lanes agree, but only a vote lets the compiler drop its divergence checks from the loops.
    if (!any_in_warp(entries.size() > 0)) {
      if (lane_index() == 0) slots.rows[slot] = kNoIndex;
      return;
    }
  }

  const TilePlace place = tile_place<kPack>(plan, tile);
  const auto count = static_cast<int>(entries.size());
  auto state = RowState<Reducer, kPack>::empty();
  const bool is_faulty = reduce_entries(problem, plan, team, place, entries.begin, count, state);
  state.merge_groups(plan.group, team);
  if (is_faulty) [[unlikely]] {
#pragma unroll 1
    for (int i = team.rank(); i < count; i += team.size()) {
      report_entry(problem, entries.begin + i, faults);
    }
  }

  if (team.rank() >= plan.group.size()) return;
  if (is_slot) {
    slots.states[(slot << plan.group.log_size) + team.rank()] = state;
    if (lane_index() == 0) slots.rows[slot] = is_faulty ? kNoIndex : row;
  } else if (row < csr.num_rows) {
    store_row(problem, plan, place, row, count, state, is_faulty || is_long || !span.valid);
  }
}

// Which slots of a row one warp merges: every `stride`-th of a run of 2^log_length.
struct JoinStep {
  static constexpr int kWholeRow = 62;

  int64_t stride = 1;
  int log_length = kWholeRow;
};

// A whole row goes to the output, and a shorter run back into its first slot.
template <class Reducer, int kPack>
__global__ void __launch_bounds__(kMostReduceWarps* kWarpSize, 4)
    join_kernel(GatherReduce problem, ReducePlan plan, Slots<RowState<Reducer, kPack>> slots,
                JoinStep step) {
  const int64_t warp = warp_index();
  if (warp >= plan.join_order.num_warps()) return;
  const auto [tile, first] = plan.join_order.of(warp);
  const int64_t num_slots = plan.long_rows.num_slots();
  int64_t* rows = slots.rows + tile * num_slots;
  const int64_t row = rows[first];
  if (row == kNoIndex) return;
  const Span span{problem.csr.rowptr[row], problem.csr.rowptr[row + 1]};
  const int64_t run_length = int64_t{1} << step.log_length;
  const Span own_slots = plan.long_rows.slots_of(span);
  if (((first - own_slots.begin) & (run_length - 1)) != 0) return;
  const int64_t end = lesser(first + run_length, own_slots.end);

  const Team group = plan.group;
  auto* states = slots.states + (tile * num_slots << group.log_size) + group.rank();
  auto state = RowState<Reducer, kPack>::empty();
  bool is_faulty = false;
#pragma unroll 4
  for (int64_t slot = first + group.index_in_warp() * step.stride; slot < end;
       slot += group.per_warp() * step.stride) {
    is_faulty |= rows[slot] != row;
    state.merge(states[slot << group.log_size]);
  }
  state.merge_groups(group, Team{});
  is_faulty = any_in_warp(is_faulty);

  __syncwarp();  // orders the reads above before the writes to the first slot
  if (group.index_in_warp() > 0) return;
  if (step.log_length != JoinStep::kWholeRow) {
    states[first << group.log_size] = state;
    if (is_faulty && lane_index() == 0) rows[first] = kNoIndex;
  } else if (!is_faulty) {
    store_row(problem, plan, tile_place<kPack>(plan, tile), row, span.size(), state, false);
  }
}

}  // namespace fastsparse::cuda
