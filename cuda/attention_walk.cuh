// Walks a pattern for one pass of attention. The plan follows from sizes alone.
//
//   group   the lanes that take one head of one row, or one tile of a wide head, a pack each
//   slot    every `piece_length` entries, groups that take a piece of the long row it falls in
//
// Neighbouring groups take the heads of one row, so together they read whole cache lines.
// `walk_kernel` finishes the short rows and leaves states for the long ones, which `join_kernel`
// merges in order. Until then a long row holds NaN, and it stays so if bad pointers led one of its
// slots astray.
#pragma once

#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/pack.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda::attention {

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
    const auto [line, tile] = tiles_.divide(thread >> group.log_size);
    const auto [row, head] = heads_.divide(line);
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
  int log_piece_length = 0;  // a row with more entries than that is long
  int64_t count = 0;
  int64_t* rows = nullptr;  // the long row that each holds a piece of, or kNoIndex
  State* states = nullptr;  // one per thread

  FS_INLINE int64_t piece_length() const { return int64_t{1} << log_piece_length; }
  FS_INLINE int64_t first_from(int64_t entry) const {
    return (entry + piece_length() - 1) >> log_piece_length;
  }

  // The entries of a long row from `slot` to the next. Its first slot also takes those before.
  FS_DEVICE Span piece_of(Span row, int64_t slot) const {
    const int64_t start = slot << log_piece_length;
    if (start < row.begin || start >= row.end) return {};
    return {slot == first_from(row.begin) ? row.begin : start,
            lesser(start + piece_length(), row.end)};
  }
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
__global__ void __launch_bounds__(kThreadsPerBlock, 3)
    walk_kernel(Pass pass, Csr csr, LaneOrder lanes, Slots<typename Pass::State> slots,
                FaultSink faults) {
  const int64_t thread = thread_index();
  Place place = lanes.place_of(thread);
  const int64_t job = place.row;
  const bool is_slot = job < slots.count;
  const bool is_spare = job >= slots.count + csr.num_rows;
  place.row = is_slot ? row_of_entry(csr, job << slots.log_piece_length)
                      : lesser(job - slots.count, csr.num_rows - 1);
  const Span span = quickly_checked_span(csr, place.row, faults);
  const bool is_long = span.size() > slots.piece_length();
  Span entries = is_long == is_slot && !is_spare ? span : Span{};
  if (is_slot) entries = slots.piece_of(entries, job);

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
  if (first >= slots.count) return;
  place.row = slots.rows[first];
  if (place.row == kNoIndex || first != slots.first_from(csr.rowptr[place.row])) return;
  const int64_t end = lesser(slots.first_from(csr.rowptr[place.row + 1]), slots.count);
  typename Pass::State state;
  for (int64_t slot = first; slot < end; ++slot) {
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
  Slots<State> slots{
      ceil_log2(greater(tuning.piece_steps * kBatch, ceil_div(csr.num_entries, most_slots)))};
  if (csr.num_entries > slots.piece_length()) {
    slots.count = slots.first_from(csr.num_entries);
    slots.rows = context.scratch().allocate<int64_t>(slots.count);
    slots.states = context.scratch().allocate<State>(slots.count * lanes.lanes_per_row());
  }
  launch(context, walk_kernel<Pass>, lanes.threads(slots.count + csr.num_rows), pass, csr, lanes,
         slots, context.faults());
  launch(context, join_kernel<Pass>, lanes.threads(slots.count), pass, csr, lanes, slots);
}

}  // namespace fastsparse::cuda::attention
