// How a row of features is cut into tiles that fit in the registers.
#pragma once

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

// kPacks packs from feature `first` on. The last one starts `last` features in, and may overlap.
template <class P, int kPacks>
struct TileShape {
  int64_t first;
  int64_t last;

  FS_INLINE int64_t offset_of(int pack) const {
    return pack == kPacks - 1 && kPacks > 1 ? last : int64_t{pack} * P::kSize;
  }
};

template <class P, int kPacks, class Visitor>
FS_INLINE bool visit_tile(int64_t num_packs, int64_t first, int64_t last, const Visitor& visitor) {
  if constexpr (kPacks > 1) {
    if (num_packs < kPacks) return visit_tile<P, kPacks - 1>(num_packs, first, last, visitor);
  }
  return visitor(TileShape<P, kPacks>{first, last});
}

// Calls visitor(shape) on tiles of about equal size that cover `width` features from pack `pack`
// on, until it returns false.
template <class P, int kLimit, class Visitor>
FS_INLINE bool for_each_tile(int64_t pack, int64_t width, const Visitor& visitor) {
  // A narrower pack is only chosen for rows that two of them cover.
  constexpr int kMostPacks =
      P::kSize == kFullPack<typename P::Element> ? kLimit : lesser(P::kSize, 2);
  const int64_t num_packs = ceil_div(width, P::kSize);
  for (int64_t num_left = ceil_div(num_packs - pack, kMostPacks); num_left > 0; --num_left) {
    const int64_t count = num_left == 1 ? num_packs - pack : ceil_div(num_packs - pack, num_left);
    const int64_t last = lesser((pack + count - 1) * P::kSize, width - P::kSize);
    const int64_t first = lesser(pack * P::kSize, last);
    if (!visit_tile<P, kMostPacks>(count, first, last - first, visitor)) return false;
    pack += count;
  }
  return true;
}

// The same for a sum.
template <class P, class Visitor>
FS_INLINE bool for_each_tile_of_sum(int64_t width, const Visitor& visitor) {
  int64_t pack = 0;
  if constexpr (sizeof(typename P::Values) == 64) {
    // With 32 registers, a wide row is fetched in longer bursts, which memory serves faster.
    for (; (pack + 16) * P::kSize <= width; pack += 16) {
      if (!visitor(TileShape<P, 16>{pack * P::kSize, 15 * P::kSize})) return false;
    }
  } else if constexpr (kRegisterBytes == 32 && P::kSize == 8) {
    // A second pass would fetch the line between the tiles again, and mispredict each row again.
    if (width <= 14 * P::kSize) return for_each_tile<P, 14>(0, width, visitor);
  }
  return for_each_tile<P, 8>(pack, width, visitor);
}

// A narrow row would wait on the latency of each addition, so from this many entries on it keeps
// four sums going. Entry i goes to sum i % 4, apart from the last few, which follow the join.
template <class P>
FS_INLINE int64_t shortest_interleaved(int64_t width) {
  return width <= P::kSize ? 24 : width <= 2 * P::kSize ? 160 : INT64_MAX;
}

}  // namespace fastsparse::cpu::FS_ISA
