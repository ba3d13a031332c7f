// Sums the rows or segments of a prepared panel, one after another.
#pragma once

#include "cpu/simd/tile_sums.h"

namespace fastsparse::cpu::FS_ISA {

// Sums one row, and meanwhile prefetches the tiles of x for later entries. How it does is fixed by
// template parameters, as a short row would feel a branch.
template <Prefetch kLevel, Lines kLines, class P, int kPacks>
class RowSum {
 public:
  using T = typename P::Element;
  using Sums = TileSums<P, kPacks>;

  FS_INLINE RowSum(const prepared::PanelProduct& product, TileShape<P, kPacks> shape)
      : shape_(shape),
        x_(static_cast<const T*>(product.x) + shape.first),
        x_stride_(product.x_stride),
        distance_(prefetch_distance(product, shape)),
        shortest_interleaved_(shortest_interleaved<P>(product.width)) {}

  FS_INLINE Sums operator()(const uint32_t* columns, const T* weights, int64_t length) const {
    Sums sums;
    int64_t entry = 0;
    if (kPacks <= 2 && length >= shortest_interleaved_) [[unlikely]]
      entry = add_interleaved(sums, columns, weights, length);
    for (; entry < length; ++entry) add(sums, columns + entry, weights[entry]);
    return sums;
  }

 private:
  FS_INLINE void add(Sums& sums, const uint32_t* column, T weight) const {
    if constexpr (kLevel != Prefetch::kNone) {
      prefetch_tile<kLevel, kLines>(unchecked_address(x_, column[distance_] * x_stride_), shape_);
    }
    sums.add(static_cast<const T*>(unchecked_address(x_, *column * x_stride_)), shape_, weight);
  }

  // Returns the first entry that is left.
  FS_INLINE int64_t add_interleaved(Sums& sums, const uint32_t* columns, const T* weights,
                                    int64_t length) const {
    Sums others[3];
    int64_t entry = 0;
    for (; entry + 4 <= length; entry += 4) {
      prefetch(columns + entry, 1024);
      prefetch(weights + entry, 1024);
      add(sums, columns + entry, weights[entry]);
      FS_UNROLL
      for (int way = 1; way < 4; ++way)
        add(others[way - 1], columns + entry + way, weights[entry + way]);
    }
    others[1].merge(others[2]);
    sums.merge(others[0]);
    sums.merge(others[1]);
    return entry;
  }

  TileShape<P, kPacks> shape_;
  const T* x_;
  int64_t x_stride_;
  int64_t distance_;
  int64_t shortest_interleaved_;
};

// What a later row will need, apart from x. The processor's own prefetcher falls behind on these,
// or cannot follow a clustered order. A loop over their lines would be mispredicted for each row.
template <class P, int kPacks>
FS_INLINE void prefetch_later_row(const prepared::PanelProduct& product, TileShape<P, kPacks> shape,
                                  const void* weights, int64_t length, const uint32_t* columns,
                                  const void* out) {
  const int64_t bytes = length * int64_t{sizeof(typename P::Element)};
  prefetch(weights);
  prefetch(weights, bytes / 2);
  prefetch(weights, bytes);
  prefetch(columns, 1024);
  if (!product.streams) prefetch_tile<Prefetch::kToL1, Lines::kAllAndOneMore>(out, shape);
}

// `kIsPlain` is for a sum, not a mean, whose operands fit in the caches.
template <Prefetch kLevel, Lines kLines, bool kIsPlain, class P, int kPacks>
[[gnu::noinline]] void sum_rows(const prepared::PanelProduct& product, const prepared::Panel& panel,
                                TileShape<P, kPacks> shape) {
  using T = typename P::Element;
  const RowSum<kLevel, kLines, P, kPacks> sum(product, shape);
  const uint32_t* columns = product.form->columns.data() + panel.columns.first;
  const int64_t entry_mask = product.entry_mask;
  const T* weights = static_cast<const T*>(product.weights) + (panel.first_entry & entry_mask);
  const int64_t out_stride = product.out_stride;
  T* out = static_cast<T*>(product.out) + panel.rows.first * out_stride + shape.first;
  for (const int64_t length : slice(product.form->lengths, panel.rows)) {
    if constexpr (kIsPlain) {
      sum(columns, weights, length).store(out, shape);
    } else {
      prefetch_later_row(product, shape, unchecked_address(weights, 256), length, columns,
                         unchecked_address(out, 4 * out_stride));
      sum(columns, weights, length).finish(out, shape, product, length);
    }
    columns += length;
    weights += length & entry_mask;
    out += out_stride;
  }
}

template <Prefetch kLevel, Lines kLines, class P, int kPacks>
[[gnu::noinline]] void sum_segments(const prepared::PanelProduct& product,
                                    const prepared::Panel& panel, TileShape<P, kPacks> shape) {
  using T = typename P::Element;
  const RowSum<kLevel, kLines, P, kPacks> sum(product, shape);
  const uint32_t* columns = product.form->columns.data() + panel.columns.first;
  const auto* weights = static_cast<const T*>(product.weights);
  const uint32_t entry_mask = product.entry_mask;
  const int64_t out_stride = product.out_stride;
  T* out = static_cast<T*>(product.out) + shape.first;
  for (const prepared::Segment& segment : slice(product.form->segments, panel.segments)) {
    const prepared::Segment& later = (&segment)[4];
    prefetch_later_row(product, shape, unchecked_address(weights, later.first_entry & entry_mask),
                       later.length, columns, unchecked_address(out, later.target * out_stride));
    sum(columns, weights + (segment.first_entry & entry_mask), segment.length)
        .finish(out + segment.target * out_stride, shape, product, segment.length);
    columns += segment.length;
  }
}

template <Prefetch kLevel, Lines kLines, class P, int kPacks>
FS_INLINE void sum_with(const prepared::PanelProduct& product, const prepared::Panel& panel,
                        TileShape<P, kPacks> shape) {
  if (panel.rows.count == 0) return sum_segments<kLevel, kLines>(product, panel, shape);
  if constexpr (kLevel != Prefetch::kToL2) {
    if (!(product.divides || product.streams || product.prefetching.from_memory)) {
      constexpr bool kCanSkip = kLevel != Prefetch::kNone && kLines == Lines::kAll && kPacks > 1;
      constexpr Lines kFewest = kCanSkip ? Lines::kEveryOther : kLines;
      if (product.stays_cached) return sum_rows<kLevel, kFewest, true>(product, panel, shape);
      return sum_rows<kLevel, kLines, true>(product, panel, shape);
    }
  }
  sum_rows<kLevel, kLines, false>(product, panel, shape);
}

template <class P, int kPacks>
FS_INLINE void sum_one_by_one(const prepared::PanelProduct& product, const prepared::Panel& panel,
                              TileShape<P, kPacks> shape) {
  const Prefetch level = product.prefetching.level;
  if (level == Prefetch::kNone)
    return sum_with<Prefetch::kNone, Lines::kAll>(product, panel, shape);
  // A product from memory has time for one needless prefetch.
  if (level == Prefetch::kToL2)
    return sum_with<Prefetch::kToL2, Lines::kAllAndOneMore>(product, panel, shape);
  if (straddles_lines(product, shape))
    return sum_with<Prefetch::kToL1, Lines::kAllAndOneMore>(product, panel, shape);
  sum_with<Prefetch::kToL1, Lines::kAll>(product, panel, shape);
}

}  // namespace fastsparse::cpu::FS_ISA
