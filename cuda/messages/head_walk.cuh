// Walks a pattern for one pass over features that come in heads. The plan follows from sizes alone.
//
//   group   the lanes that take one head of one row, or one tile of a wide head, a pack each
//   slot    the groups that take a piece of a long row; see core/long_rows.h
//
// Neighbouring groups take the heads of one row, so together they read whole cache lines.
// `walk_kernel` finishes the short rows and leaves states for the long ones, which `join_kernel`
// merges in order. Until then a long row holds NaN, and it stays so if bad pointers led one of its
// slots astray.
#pragma once

#include "core/long_rows.h"
#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/pack.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda::heads {

inline constexpr int kBatch = 4;  // entries in flight
inline constexpr int kThreadsPerBlock = 128;

// What a thread works on.
struct Place {
  int64_t row;  // or a slot, until its row is known
  int64_t head;
  int64_t feature;  // the first of its pack, which may lie past the end
};

// Numbers threads by row, head, tile and rank in the group.
class LaneOrder {
 public:
  LaneOrder(int64_t num_heads, int64_t width, int pack_size)
      : group{lesser(ceil_log2(ceil_div(width, pack_size)), kLogWarpSize)},
        pack_size_(pack_size),
        num_tiles_(greater<int64_t>(ceil_div(width, int64_t{pack_size} * group.size()), 1)),
        lanes_per_row_(num_heads * num_tiles_ << group.log_size),
        tiles_(num_tiles_),
        heads_(num_heads) {}

  FS_INLINE int64_t lanes_per_row() const { return lanes_per_row_; }
  Threads threads(int64_t num_rows) const { return {num_rows * lanes_per_row_, kThreadsPerBlock}; }

  FS_DEVICE Place place_of(int64_t thread) const {
    const auto [head_row, tile] = tiles_.divide(thread >> group.log_size);
    const auto [row, head] = heads_.divide(head_row);
    return {row, head, ((tile << group.log_size) + group.rank()) * pack_size_};
  }

  Team group;

 private:
  int pack_size_;
  int64_t num_tiles_;
  int64_t lanes_per_row_;
  Divisor tiles_;
  Divisor heads_;
};

template <class State>
struct Slots {
  LongRows long_rows;
  int64_t* rows = nullptr;  // the long row that each holds a piece of, or kNoIndex
  State* states = nullptr;  // one per thread
};

// Consecutive entries of a row. One that is past the end, or bad, has the column kNoIndex.
struct Batch {
  int64_t first_entry;
  int64_t col[kBatch];
};

// `Pass` has a `State`, which starts empty and has merge(other) and poison(), and:
//   add(group, place, batch, state)  which the whole warp calls together
//   store(place, state)
template <class Pass>
__global__ void __launch_bounds__(kThreadsPerBlock, 4)
    walk_kernel(Pass pass, Csr csr, LaneOrder lanes, Slots<typename Pass::State> slots,
                FaultSink faults) {
  const int64_t thread = thread_index();
  Place place = lanes.place_of(thread);
  const int64_t job = place.row;
  const int64_t num_slots = slots.long_rows.num_slots();
  const bool is_slot = job < num_slots;
  const bool is_spare = job >= num_slots + csr.num_rows;
  place.row = is_slot ? row_of_entry(csr, slots.long_rows.entry_at(job))
                      : lesser(job - num_slots, csr.num_rows - 1);
  const Span span = quickly_checked_span(csr, place.row, faults);
  const bool is_long = slots.long_rows.is_long(span);
  Span entries = is_long || is_spare ? Span{} : span;
  if (is_slot) entries = slots.long_rows.piece_of(span, job);

  typename Pass::State state;
  bool met_bad_column = false;
#pragma unroll 1
  for (int64_t entry = entries.begin; any_in_warp(entry < entries.end); entry += kBatch) {
    Batch batch{entry};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const bool is_inside = entry + i < entries.end;
      const int64_t column = is_inside ? csr.col[entry + i] : kNoIndex;
      batch.col[i] = in_range(column, csr.num_cols) ? column : kNoIndex;
      met_bad_column |= is_inside && batch.col[i] == kNoIndex;
    }
    pass.add(lanes.group, place, batch, state);
  }
  if (met_bad_column) [[unlikely]] {
#pragma unroll 1
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      checked_index(csr.col, entry, csr.num_cols, faults);
    }
  }

  if (met_bad_column || !span.valid || (is_long && !is_slot)) state.poison();
  if (is_slot) {
    if (entries.size() > 0) slots.states[thread] = state;
    if (place.head == 0 && place.feature == 0) {
      slots.rows[job] = entries.size() > 0 ? place.row : kNoIndex;
    }
  } else if (!is_spare) {
    pass.store(place, state);
  }
}

template <class Pass>
__global__ void join_kernel(Pass pass, Csr csr, LaneOrder lanes,
                            Slots<typename Pass::State> slots) {
  const int64_t thread = thread_index();
  Place place = lanes.place_of(thread);
  const int64_t first = place.row;
  if (first >= slots.long_rows.num_slots()) return;
  place.row = slots.rows[first];
  if (place.row == kNoIndex) return;
  const Span own = slots.long_rows.slots_of({csr.rowptr[place.row], csr.rowptr[place.row + 1]});
  if (first != own.begin) return;
  typename Pass::State state;
  for (int64_t slot = first; slot < own.end; ++slot) {
    if (slots.rows[slot] != place.row) return;
    state.merge(slots.states[thread + (slot - first) * lanes.lanes_per_row()]);
  }
  pass.store(place, state);
}

template <class Pass>
void walk(Context& context, const Pass& pass, const Csr& csr, const LaneOrder& lanes) {
  if (csr.num_rows == 0 || lanes.lanes_per_row() == 0) return;
  using State = typename Pass::State;
  const Tuning& tuning = context.tuning();
  // A state is per lane here, and counts as a quarter of a slot.
  const int64_t most_slots = ceil_div(4 * tuning.most_slots, lanes.lanes_per_row());
  Slots<State> slots{{csr.num_entries, tuning.piece_steps * kBatch, most_slots}};
  const int64_t num_slots = slots.long_rows.num_slots();
  if (num_slots > 0) {
    slots.rows = context.scratch().allocate<int64_t>(num_slots);
    slots.states = context.scratch().allocate<State>(num_slots * lanes.lanes_per_row());
  }
  launch(context, walk_kernel<Pass>, lanes.threads(num_slots + csr.num_rows), pass, csr, lanes,
         slots, context.faults());
  launch(context, join_kernel<Pass>, lanes.threads(num_slots), pass, csr, lanes, slots);
}

}  // namespace fastsparse::cuda::heads
