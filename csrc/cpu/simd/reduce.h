// Gather-reduce over a window, one tile of features at a time, with the tile in registers.
#pragma once

#include "cpu/reduce/window.h"
#include "cpu/simd/accumulators.h"
#include "cpu/simd/tiles.h"

namespace fastsparse::cpu::FS_ISA {

// What becomes of a row's packs. A plain sum is written without a further look at the window.
enum class Ending : uint8_t { kStore, kStream, kFinish };

FS_INLINE Ending ending_of_rows(const ReduceWindow& window) {
  if (window.output.reduction != Reduction::kSum || window.states != nullptr) {
    return Ending::kFinish;
  }
  return window.streams ? Ending::kStream : Ending::kStore;
}

// A short row feels every instruction, so `kIsLean` leaves out all that a plain sum can do without
// while x is in the caches.
template <class P, class Packed, int kPacks, class Index, Prefetch kLevel, bool kIsLean>
class Tile {
 public:
  FS_INLINE Tile(const ReduceWindow& window, int64_t first, int64_t last)
      : window_(window),
        x_(static_cast<const T*>(window.x) + first),
        col_(static_cast<const Index*>(window.col.data)),
        col_ahead_(col_ + prefetch_distance(window)),
        weights_(static_cast<const typename P::Acc*>(window.weights)),
        x_stride_(window.x_stride),
        num_cols_(window.num_cols),
        first_(first),
        last_(last),
        straddles_lines_(straddles_lines()) {}

  FS_INLINE bool reduce_rows() const {
    [[maybe_unused]] typename P::Integers unresolved{};
    volatile bool has_bad_column = false;  // so that it takes no register
    const Ending ending = kIsLean ? Ending::kStore : ending_of_rows(window_);
    T* out = output() + window_.output_offset + first_;
    const int64_t out_stride = window_.output.values.row_stride;
    const int32_t* const last_bound = window_.bounds + window_.num_rows;
    const int64_t shortest = shortest_interleaved<P>(window_.width);
    int64_t entry = window_.bounds[0];
    for (const int32_t* bound = window_.bounds; bound != last_bound; out += out_stride) {
      const int64_t end = *++bound;
      const int64_t count = end - entry;
      Packed packs[kPacks];
      if constexpr (Packed::kIsSum && !kIsLean && kLevel != Prefetch::kNone)
        prefetch_pattern(entry);
      if (count >= shortest) [[unlikely]]
        entry = add_interleaved(packs, entry, end);
      for (; entry < end; ++entry) {
        if (is_valid(entry)) [[likely]] {
          if constexpr (!Packed::kIsSum && kPacks > 2) prefetch_pattern(entry);
          add(packs, entry);
        } else if constexpr (Packed::kIsSum) {
          // A second way out would make the compiler rotate the loop, at a jump for each row.
          has_bad_column = true;
        } else {
          return false;
        }
      }
      if constexpr (!Packed::kIsSum) {
        FS_UNROLL
        for (int pack = 0; pack < kPacks; ++pack) {
          if (count > 0) unresolved |= packs[pack].unresolved();
        }
      } else {
        if (ending == Ending::kStore) [[likely]] {
          if constexpr (!kIsLean && kPacks > 2)
            prefetch_tile<Prefetch::kToL1>(unchecked_address(out, 4 * out_stride));
          FS_UNROLL
          for (int pack = 0; pack < kPacks; ++pack)
            P::store(out + offset_of(pack), packs[pack].sum);
          continue;
        }
        if (ending == Ending::kStream) {
          FS_UNROLL
          for (int pack = 0; pack < kPacks; ++pack)
            P::stream(out + offset_of(pack), packs[pack].sum);
          continue;
        }
      }
      finish(packs, count, out - output());
    }
    bool resolved = !has_bad_column;
    if constexpr (!Packed::kIsSum) {
      for (int lane = 0; lane < P::kSize; ++lane) resolved &= unresolved[lane] >= 0;
    }
    return resolved;
  }

 private:
  using T = typename P::Element;
  static constexpr int64_t kBytes = kPacks * P::kSize * sizeof(T);

  // In entries. Where the stride is a multiple of a large power of two, the tiles of all rows share
  // a few of the cache's sets, and those fetched too early are evicted before their use.
  FS_INLINE static int64_t prefetch_distance(const ReduceWindow& window) {
    constexpr int64_t kUsableCacheBytes = 12 << 10;
    const int alignment = __builtin_ctzll((window.x_stride * sizeof(T)) | 2048);
    const bool straddles = (int64_t{1} << alignment) < lesser(kBytes, kCacheLine);
    return window.prefetching.distance(kBytes + (straddles ? kCacheLine : 0),
                                       lesser(kLookahead, kUsableCacheBytes >> alignment));
  }

  // Whether a row's tile can reach into one more cache line than its size calls for.
  FS_INLINE bool straddles_lines() const {
    const uint64_t starts = reinterpret_cast<uintptr_t>(x_) | (x_stride_ * sizeof(T));
    return starts % lesser(kBytes, kCacheLine) != 0;
  }

  FS_INLINE T* output() const { return static_cast<T*>(window_.output.values.data); }

  FS_INLINE bool is_valid(int64_t entry) const { return in_range(col_[entry], num_cols_); }

  FS_INLINE int64_t offset_of(int pack) const {
    return TileShape<P, kPacks>{first_, last_}.offset_of(pack);
  }

  template <Prefetch kTo>
  FS_INLINE static void prefetch_tile(const void* row) {
    FS_UNROLL
    for (int64_t byte = 0; byte < kBytes; byte += kCacheLine) prefetch<kTo>(row, byte);
  }

  // The processor's own prefetcher falls behind on these two streams while rows of x are fetched.
  FS_INLINE void prefetch_pattern(int64_t entry) const {
    constexpr int64_t kDistance = 256;
    prefetch(unchecked_address(col_, entry), kDistance * sizeof(Index));
    prefetch(unchecked_address(weights_, entry), kDistance * sizeof(typename P::Acc));
  }

  FS_INLINE void add(Packed (&packs)[kPacks], int64_t entry) const {
    if constexpr (kLevel != Prefetch::kNone) {
      const void* ahead = unchecked_address(x_, times<int64_t>(col_ahead_[entry], x_stride_));
      prefetch_tile<kLevel>(ahead);
      if (!kIsLean && straddles_lines_) {
        prefetch<kLevel>(unchecked_address(static_cast<const T*>(ahead), offset_of(kPacks - 1)),
                         (P::kSize - 1) * sizeof(T));
      }
    }
    const auto* source = static_cast<const T*>(unchecked_address(x_, col_[entry] * x_stride_));
    const auto weight = P::all(weights_[entry]);
    const int64_t tag = window_.tag(entry, col_[entry]);
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack)
      packs[pack].add(P::load(source + offset_of(pack)), weight, tag);
  }

  // Returns the first entry that is left.
  FS_INLINE int64_t add_interleaved(Packed (&packs)[kPacks], int64_t entry, int64_t end) const {
    if constexpr (Packed::kIsSum && kPacks <= 2) {
      Packed others[3][kPacks];
      for (; entry + 4 <= end && is_valid(entry) && is_valid(entry + 1) && is_valid(entry + 2) &&
             is_valid(entry + 3);
           entry += 4) {
        prefetch_pattern(entry);
        add(packs, entry);
        FS_UNROLL
        for (int way = 0; way < 3; ++way) add(others[way], entry + 1 + way);
      }
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        others[1][pack].merge(others[2][pack]);
        packs[pack].merge(others[0][pack]);
        packs[pack].merge(others[1][pack]);
      }
    }
    return entry;
  }

  FS_INLINE void finish(const Packed (&packs)[kPacks], int64_t count, int64_t offset) const {
    if (window_.states != nullptr) [[unlikely]] {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        const int64_t feature = first_ + offset_of(pack);
        if constexpr (Packed::kIsSum) {
          auto* sums = static_cast<typename Packed::Scalar::State*>(window_.states);
          Pack<typename P::Acc, P::kSize>::store(sums + feature, packs[pack].sum);
        } else {
          spill(packs[pack], window_.states, feature);
        }
      }
      return;
    }
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack)
      packs[pack].store(count, window_.output, offset + offset_of(pack));
  }

  [[gnu::cold, gnu::noinline]] static void spill(Packed packed, void* states, int64_t feature) {
    auto* scalars = static_cast<typename Packed::Scalar::State*>(states) + feature;
    for (int lane = 0; lane < P::kSize; ++lane) scalars[lane] = packed.spill(lane);
  }

  // Only what every entry needs is copied: there are no registers for more.
  const ReduceWindow& window_;
  const T* x_;
  const Index* col_;
  const Index* col_ahead_;
  const typename P::Acc* weights_;
  int64_t x_stride_;
  int64_t num_cols_;
  int64_t first_;
  int64_t last_;
  bool straddles_lines_;
};

template <class P, class Packed, int kPacks, class Index, Prefetch kLevel, bool kIsLean = false>
[[gnu::noinline]] bool reduce_rows(const ReduceWindow& window, int64_t first, int64_t last) {
  return Tile<P, Packed, kPacks, Index, kLevel, kIsLean>(window, first, last).reduce_rows();
}

template <class P, class Packed, int kPacks, class Index>
FS_INLINE bool reduce_tile(const ReduceWindow& window, int64_t first, int64_t last) {
  if constexpr (Packed::kIsSum) {
    constexpr int64_t kBytes = sizeof(typename P::Element) * kPacks * P::kSize;
    const Prefetching prefetching = window.prefetching;
    const bool is_lean = !prefetching.from_memory && ending_of_rows(window) == Ending::kStore;
    const auto reduce = [&]<Prefetch kLevel>() {
      return is_lean ? reduce_rows<P, Packed, kPacks, Index, kLevel, true>(window, first, last)
                     : reduce_rows<P, Packed, kPacks, Index, kLevel>(window, first, last);
    };
    // The narrower the tile, the further the processor runs ahead by itself: as far as L3 for less
    // than a line, and as far as L2 for one. A wider tile gains from a prefetch even out of L2.
    if constexpr (kBytes <= kCacheLine) {
      if (kBytes < kCacheLine ? !prefetching.from_memory : prefetching.level == Prefetch::kNone) {
        return reduce.template operator()<Prefetch::kNone>();
      }
    }
    if constexpr (kBytes >= kCacheLine) {
      if (prefetching.level != Prefetch::kToL2)
        return reduce.template operator()<Prefetch::kToL1>();
    }
  }
  return reduce_rows<P, Packed, kPacks, Index, Prefetch::kToL2>(window, first, last);
}

template <class Packed, class P, int kPacks>
FS_INLINE bool reduce_tile_by_index(const ReduceWindow& window, TileShape<P, kPacks> shape) {
  if constexpr (Packed::kIsSum) {
    if (!window.col.is_64_bit) {
      return reduce_tile<P, Packed, kPacks, int32_t>(window, shape.first, shape.last);
    }
  }
  return reduce_tile<P, Packed, kPacks, int64_t>(window, shape.first, shape.last);
}

template <class T, template <class> class Packed>
bool reduce_window(const ReduceWindow& window) {
  return visit_widest_pack<T>(window.width, [&]<class P>() {
    const auto reduce = [&](auto shape) { return reduce_tile_by_index<Packed<P>>(window, shape); };
    if constexpr (Packed<P>::kIsSum && P::kSize == 1) {
      return false;  // which is a narrow sum
    } else if constexpr (Packed<P>::kIsSum) {
      return for_each_tile_of_sum<P>(window.width, reduce);
    } else {
      return for_each_tile<P, Packed<P>::kMostPacks>(0, window.width, reduce);
    }
  });
}

}  // namespace fastsparse::cpu::FS_ISA
