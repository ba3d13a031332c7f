// Gather-reduce over a window, one tile of features at a time, with the tile in registers.
#pragma once

#include "cpu/simd/accumulators.h"
#include "cpu/window.h"

#define FS_UNROLL _Pragma("GCC unroll 16")

namespace fastsparse::cpu::FS_ISA {

// kPacks packs from feature `first` on. The last one starts `last` features in, and may overlap.
template <class P, class Packed, int kPacks>
class Tile {
 public:
  FS_INLINE Tile(const ReduceWindow& window, int64_t first, int64_t last)
      : window_(window), x_(static_cast<const T*>(window.x) + first), first_(first), last_(last) {}

  FS_INLINE bool reduce_rows() const {
    typename P::Integers unresolved{};
    for (int64_t row = 0; row < window_.num_rows; ++row) {
      const int64_t begin = window_.bounds[row];
      const int64_t end = window_.bounds[row + 1];
      Packed packs[kPacks];
      for (int64_t entry = add_interleaved(packs, begin, end); entry < end; ++entry) {
        add(packs, entry);
      }
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        if (begin < end) unresolved |= packs[pack].unresolved();
      }
      finish(packs, row, end - begin);
    }
    if (window_.streams) finish_streaming();
    bool resolved = true;
    for (int lane = 0; lane < P::kSize; ++lane) resolved &= unresolved[lane] >= 0;
    return resolved;
  }

 private:
  using T = typename P::Element;
  static constexpr int64_t kBytes = kPacks * P::kSize * sizeof(T);

  FS_INLINE int64_t offset_of(int pack) const {
    return pack == kPacks - 1 ? last_ : int64_t{pack} * P::kSize;
  }

  template <Prefetch kLevel>
  FS_INLINE void fetch_ahead(int64_t entry) const {
    constexpr int64_t kDistance = prefetch_distance(kLevel, kBytes, kLookahead);
    const T* ahead = x_ + window_.col[entry + kDistance] * window_.x_stride;
    FS_UNROLL
    for (int64_t byte = 0; byte < kBytes; byte += kCacheLine) prefetch<kLevel>(ahead, byte);
    prefetch<kLevel>(ahead + last_ + P::kSize - 1);
  }

  FS_INLINE void add(Packed (&packs)[kPacks], int64_t entry) const {
    if (window_.prefetch == Prefetch::kToL2) fetch_ahead<Prefetch::kToL2>(entry);
    if (window_.prefetch == Prefetch::kToL1) fetch_ahead<Prefetch::kToL1>(entry);
    const T* source = x_ + window_.col[entry] * window_.x_stride;
    const auto weight = P::all(static_cast<const typename P::Acc*>(window_.weights)[entry]);
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      packs[pack].add(P::load(source + offset_of(pack)), weight, window_.tag(entry));
    }
  }

  // A narrow tile would wait on the latency of each addition, so long rows keep four sums going.
  // Returns the first entry that is left.
  FS_INLINE int64_t add_interleaved(Packed (&packs)[kPacks], int64_t entry, int64_t end) const {
    if constexpr (Packed::kInterleaves && kPacks <= 2) {
      if (end - entry < 24) return entry;
      Packed others[3][kPacks];
      for (; entry + 4 <= end; entry += 4) {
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

  FS_INLINE void finish(const Packed (&packs)[kPacks], int64_t row, int64_t count) const {
    if (window_.states != nullptr) [[unlikely]] {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        spill(packs[pack], window_.states, first_ + offset_of(pack));
      }
      return;
    }
    const int64_t offset = window_.output_offset + row * window_.output.values.row_stride + first_;
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      packs[pack].store(count, window_, offset + offset_of(pack));
    }
  }

  FS_INLINE static void spill(Packed packed, void* states, int64_t feature) {
    auto* scalars = static_cast<typename Packed::Scalar::State*>(states) + feature;
    for (int lane = 0; lane < P::kSize; ++lane) scalars[lane] = packed.spill(lane);
  }

  // A copy, so that the compiler need not reload it after every store.
  ReduceWindow window_;
  const T* x_;
  int64_t first_;
  int64_t last_;
};

template <class P, class Packed, int kPacks>
[[gnu::noinline]] bool reduce_tile(const ReduceWindow& window, int64_t first, int64_t last) {
  return Tile<P, Packed, kPacks>(window, first, last).reduce_rows();
}

template <class P, class Packed, int kPacks>
FS_INLINE bool reduce_tile_of(int64_t num_packs, const ReduceWindow& window, int64_t first,
                              int64_t last) {
  if constexpr (kPacks > 1) {
    if (num_packs < kPacks) {
      return reduce_tile_of<P, Packed, kPacks - 1>(num_packs, window, first, last);
    }
  }
  return reduce_tile<P, Packed, kPacks>(window, first, last);
}

template <class T, template <class> class Packed>
bool reduce_window(const ReduceWindow& window) {
  return visit_widest_pack<T>(window.width, [&]<class P>() {
    // A narrower pack is only chosen for rows that two of them cover.
    constexpr int kMostPacks =
        P::kSize == kFullPack<T> ? Packed<P>::kMostPacks : lesser(P::kSize, 2);
    const int64_t num_packs = ceil_div(window.width, P::kSize);
    const int64_t per_tile = ceil_div(num_packs, ceil_div(num_packs, kMostPacks));
    for (int64_t pack = 0; pack < num_packs; pack += per_tile) {
      const int64_t count = lesser(per_tile, num_packs - pack);
      const int64_t last = lesser((pack + count - 1) * P::kSize, window.width - P::kSize);
      const int64_t first = lesser(pack * P::kSize, last);
      if (!reduce_tile_of<P, Packed<P>, kMostPacks>(count, window, first, last - first))
        return false;
    }
    return true;
  });
}

}  // namespace fastsparse::cpu::FS_ISA
