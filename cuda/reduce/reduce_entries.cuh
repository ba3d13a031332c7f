// The inner loops of gather-reduce; reduce_plan.cuh has the vocabulary.
#pragma once

#include "cuda/faults.cuh"
#include "cuda/reduce/reduce_plan.cuh"
#include "cuda/reduce/row_state.cuh"

namespace fastsparse::cuda {

// Where a tile starts in a row.
struct TilePlace {
  int64_t slice;
  int64_t feature;
};

template <int kPack>
FS_DEVICE TilePlace tile_place(const ReducePlan& plan, int64_t tile) {
  const auto [slice, tile_in_slice] = plan.tiles_per_slice.divide(tile);
  return {slice, (tile_in_slice << plan.group.log_size) * kPack};
}

// An entry, ready for the lanes that will gather it. One that is absent is a tile of zeros with
// weight zero, so that no load needs a branch and a sum needs no test at all.
template <class T>
struct StagedEntry {
  const T* tile;  // of its row of x
  Accumulator<T> weight;
};

// Every `stride`-th of the `count` entries from `first` on. The count may be negative.
struct EntryRun {
  int64_t first;
  int count;
  int stride;

  FS_DEVICE bool has(int i) const { return i * stride < count; }
  FS_DEVICE int64_t operator[](int i) const { return first + int64_t{i} * stride; }
};

// What `array` holds for the first entries of a run, or the entries if it is absent. The branches
// stand outside the loops, so that the loads overlap.
template <int kCount>
FS_DEVICE void load_indices(const IndexArray& array, EntryRun run, int64_t (&indices)[kCount]) {
  const auto load = [&](const auto* data) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) indices[i] = run.has(i) ? __ldcs(data + run[i]) : 0;
  };
  if (!array.present()) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) indices[i] = run[i];
  } else if (array.is_64_bit) {
    load(static_cast<const int64_t*>(array.data));
  } else {
    load(static_cast<const int32_t*>(array.data));
  }
}

// Reads the entries of one tile. A bad index is only noted; its report would crowd the loop.
template <class T>
class EntryReader {
 public:
  // The whole warp calls this together.
  FS_DEVICE EntryReader(const GatherReduce& problem, const ReducePlan& plan, TilePlace place)
      : problem_(problem),
        row_stride_(plan.x.row_stride),
        x_(static_cast<const T*>(plan.x.data) + plan.x.offset(place.slice, 0) + place.feature),
        reads_kept_(any_in_warp(plan.weights_differ != nullptr && __ldg(plan.weights_differ) == 0)),
        weights_(static_cast<const T*>(reads_kept_ ? problem.kept_weights.in_entry_order
                                                   : problem.weights.data) +
                 place.slice * problem.weights.slice_stride) {}

  template <int kCount>
  FS_DEVICE void read(EntryRun run, StagedEntry<T> (&staged)[kCount]) {
    T weights[kCount];
    read_weights(run, weights);
    int64_t columns[kCount];
    load_indices(problem_.csr.col, run, columns);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool is_valid = passes(run.has(i), columns[i], problem_.csr.num_cols);
      staged[i] = {is_valid ? x_ + columns[i] * row_stride_ : zero_tile<T>(), widen(weights[i])};
    }
  }

  FS_DEVICE bool met_fault() const { return met_fault_; }

 private:
  FS_DEVICE bool passes(bool is_present, int64_t index, int64_t bound) {
    met_fault_ |= is_present & !in_range(index, bound);
    return is_present & in_range(index, bound);
  }

  template <int kCount>
  FS_DEVICE void read_weights(EntryRun run, T (&weights)[kCount]) {
    const Weights& source = problem_.weights;
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = narrow<T>(run.has(i) ? 1 : 0);
    if (source.data == nullptr) return;
    if (reads_kept_ || !source.index.present()) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (run.has(i)) weights[i] = load_streaming(weights_ + run[i] * source.entry_stride);
      }
      return;
    }
    int64_t places[kCount];
    load_indices(source.index, run, places);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      // Not streamed: other entries will want the rest of the sector.
      if (passes(run.has(i), places[i], problem_.csr.num_entries)) {
        weights[i] = load_pack<1>(weights_ + places[i] * source.entry_stride)[0];
      }
    }
  }

  const GatherReduce& problem_;
  int64_t row_stride_;
  const T* x_;
  bool reads_kept_;
  const T* weights_;
  bool met_fault_ = false;
};

FS_DEVICE void report_entry(const GatherReduce& problem, int64_t entry, const FaultSink& faults) {
  const Csr& csr = problem.csr;
  if (csr.col.present()) checked_index(csr.col, entry, csr.num_cols, faults);
  if (problem.weights.index.present()) {
    checked_index(problem.weights.index, entry, csr.num_entries, faults);
  }
}

// Takes `count` entries from `begin` into `state`, and returns whether an index was bad. Each group
// gathers its share of their rows, kLoadsInFlight at a time.
template <class Reducer, int kPack>
FS_DEVICE bool reduce_entries(const GatherReduce& problem, const ReducePlan& plan, Team team,
                              TilePlace place, int64_t begin, int count,
                              RowState<Reducer, kPack>& state) {
  using T = typename Reducer::Element;
  const int num_groups = team.size() >> plan.group.log_size;
  const int group = team.rank() >> plan.group.log_size;
  // Lanes past the end of the row repeat the tile's first pack.
  const unsigned own_feature = plan.group.rank() * kPack;
  const unsigned feature =
      kept_in_register(place.feature + own_feature < problem.width ? own_feature : 0);

  const auto gather = [&](EntryRun run, const auto& tile_of, const auto& weight_of) {
    Pack<T, kPack> rows[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) rows[i] = load_pack<kPack>(tile_of(i) + feature);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const auto weight = weight_of(i);
      if (std::is_same_v<Reducer, Sum<T>> || run.has(i)) state.add(rows[i], weight, run[i]);
    }
  };

  EntryReader<T> reader(problem, plan, place);
  if (plan.group.size() < kLoadsInFlight) {
    // With one entry per lane, a group this small would have no whole batch. So it reads its own.
#pragma unroll 1
    for (int first = group; any_in_warp(first < count); first += kLoadsInFlight * num_groups) {
      const EntryRun run{begin + first, count - first, num_groups};
      StagedEntry<T> own[kLoadsInFlight];
      reader.read(run, own);
      gather(run, [&](int i) { return own[i].tile; }, [&](int i) { return own[i].weight; });
    }
    return team.any(reader.met_fault());
  }

  for (int done = 0; any_in_warp(done < count); done += team.size()) {
    StagedEntry<T> own[1];
    reader.read({begin + done + team.rank(), count - done - team.rank(), 1}, own);
    const int num_staged = lesser(count - done, team.size());
    int first = group;
#pragma unroll 1
    do {
      gather(
          {begin + done + first, num_staged - first, num_groups},
          [&](int i) { return team.from(first + i * num_groups, own[0].tile); },
          [&](int i) { return team.from(first + i * num_groups, own[0].weight); });
      first += kLoadsInFlight * num_groups;
    } while (any_in_warp(first < num_staged));
  }
  return team.any(reader.met_fault());
}

}  // namespace fastsparse::cuda
