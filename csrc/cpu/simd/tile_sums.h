// The sums of one tile of features, in registers.
#pragma once

#include "cpu/prepared/panel_product.h"
#include "cpu/simd/tiles.h"

namespace fastsparse::cpu::FS_ISA {

template <class P, int kPacks>
struct TileSums {
  using T = typename P::Element;
  using Shape = TileShape<P, kPacks>;
  static constexpr Shape kPacked{0, (kPacks - 1) * P::kSize};

  typename P::Values packs[kPacks]{};

  FS_INLINE void load(const T* row, Shape shape) {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) packs[pack] = P::load(row + shape.offset_of(pack));
  }

  FS_INLINE void add(const T* row, Shape shape, T weight) {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      packs[pack] =
          P::multiply_add(P::load(row + shape.offset_of(pack)), P::all(weight), packs[pack]);
    }
  }

  FS_INLINE void merge(const TileSums& other) {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) packs[pack] += other.packs[pack];
  }

  FS_INLINE void store(T* row, Shape shape) const {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) P::store(row + shape.offset_of(pack), packs[pack]);
  }

  // Writes the result for a row or segment of `length` entries.
  FS_INLINE void finish(T* row, Shape shape, const prepared::PanelProduct& product,
                        int64_t length) {
    if (product.divides) {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack)
        packs[pack] /= static_cast<T>(greater<int64_t>(length, 1));
    }
    if (!product.streams) return store(row, shape);
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) P::stream(row + shape.offset_of(pack), packs[pack]);
  }
};

// Whether the tile of some row of x reaches into one more cache line than its size calls for.
template <class P, int kPacks>
FS_INLINE bool straddles_lines(const prepared::PanelProduct& product, TileShape<P, kPacks> shape) {
  constexpr int64_t kElementBytes = sizeof(typename P::Element);
  const uintptr_t starts =
      reinterpret_cast<uintptr_t>(product.x) | (shape.first | product.x_stride) * kElementBytes;
  return starts % lesser(kElementBytes * kPacks * P::kSize, kCacheLine) != 0;
}

// Which lines of a tile are prefetched. From a cache, the processor fetches those in between
// itself.
enum class Lines : uint8_t { kEveryOther, kAll, kAllAndOneMore };

template <Prefetch kLevel, Lines kLines, class P, int kPacks>
FS_INLINE void prefetch_tile(const void* row, TileShape<P, kPacks> shape) {
  constexpr int64_t kElementBytes = sizeof(typename P::Element);
  constexpr int64_t kStep = kLines == Lines::kEveryOther ? 2 * kCacheLine : kCacheLine;
  FS_UNROLL
  for (int64_t byte = 0; byte < kElementBytes * kPacks * P::kSize; byte += kStep) {
    prefetch<kLevel>(row, byte);
  }
  if constexpr (kLines == Lines::kAllAndOneMore)
    prefetch<kLevel>(row, (shape.last + P::kSize - 1) * kElementBytes);
}

// How many entries ahead a tile of x is prefetched.
template <class P, int kPacks>
FS_INLINE int64_t prefetch_distance(const prepared::PanelProduct& product,
                                    TileShape<P, kPacks> shape) {
  if (product.stays_cached) return 16;
  const int64_t bytes = sizeof(TileSums<P, kPacks>);
  return product.prefetching.distance(bytes + (straddles_lines(product, shape) ? kCacheLine : 0),
                                      prepared::kPadding);
}

}  // namespace fastsparse::cpu::FS_ISA
