// Sums over the panels of a prepared pattern. Nothing is checked here: the form is our own.
#include "cpu/prepared/panel_product.h"

#include "cpu/simd/tiles.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

using prepared::Block;
using prepared::PanelProduct;
using prepared::Reach;
using prepared::Run;
using prepared::Segment;

// The sums of one tile of features, in registers.
template <class P, int kPacks>
struct Sums {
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

  FS_INLINE void merge(const Sums& other) {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) packs[pack] += other.packs[pack];
  }

  FS_INLINE void store(T* row, Shape shape) const {
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) P::store(row + shape.offset_of(pack), packs[pack]);
  }

  FS_INLINE void finish(T* row, Shape shape, bool divides, bool streams, uint32_t length) {
    if (divides) [[unlikely]] {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) packs[pack] /= static_cast<T>(greater(length, 1U));
    }
    if (!streams) return store(row, shape);
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) P::stream(row + shape.offset_of(pack), packs[pack]);
  }
};

template <Prefetch kLevel, class P, int kPacks>
FS_INLINE void prefetch_tile(const void* row, bool straddles_lines, int64_t last) {
  using T = typename P::Element;
  FS_UNROLL
  for (int64_t byte = 0; byte < kPacks * P::kSize * int64_t{sizeof(T)}; byte += kCacheLine) {
    prefetch<kLevel>(row, byte);
  }
  if (straddles_lines) prefetch<kLevel>(row, (last + P::kSize - 1) * int64_t{sizeof(T)});
}

template <Reach kReach, Prefetch kLevel, class P, int kPacks>
class SegmentSums {
 public:
  FS_INLINE SegmentSums(const PanelProduct& product, TileShape<P, kPacks> shape)
      : product_(product),
        shape_(shape),
        x_(static_cast<const T*>(product.x) + shape.first),
        x_stride_(product.x_stride),
        distance_(product.prefetching.distance(kBytes, prepared::kPadding)),
        straddles_lines_((reinterpret_cast<uintptr_t>(x_) | x_stride_ * sizeof(T)) %
                             lesser(kBytes, kCacheLine) !=
                         0) {}

  // `kIsPlain` leaves out the branches that a short row would feel.
  template <bool kIsPlain>
  FS_INLINE void run() const {
    const auto* weights = static_cast<const T*>(product_.weights);
    const uint32_t entry_mask = product_.entry_mask;
    T* out = static_cast<T*>(product_.out) + shape_.first;
    const int64_t out_stride = product_.out_stride;
    const int64_t shortest = shortest_interleaved<P>(product_.width);
    const uint32_t* columns = product_.form->columns.data() + product_.panel.first_column;
    const Segment* segment = product_.form->segments.data() + product_.panel.first_segment;
    for (const Segment* end = segment + product_.panel.num_segments; segment != end; ++segment) {
      const int64_t length = segment->length;
      const T* own = weights + (segment->first_entry & entry_mask);
      if constexpr (!kIsPlain) prefetch_for(segment[4], columns);
      Sums<P, kPacks> sums;
      int64_t entry = 0;
      if (kPacks <= 2 && length >= shortest) [[unlikely]]
        entry = add_interleaved(sums, columns, own, length);
      for (; entry < length; ++entry) add(sums, columns + entry, own[entry]);
      sums.finish(out + segment->target * out_stride, shape_, !kIsPlain && product_.divides,
                  !kIsPlain && product_.streams, segment->length);
      columns += length;
    }
  }

 private:
  using T = typename P::Element;
  static constexpr int64_t kBytes = kPacks * P::kSize * sizeof(T);

  FS_INLINE void add(Sums<P, kPacks>& sums, const uint32_t* column, T weight) const {
    if constexpr (kReach == Reach::kSharedCache) {
      // The processor fetches the lines in between by itself.
      const void* ahead = unchecked_address(x_, column[16] * x_stride_);
      FS_UNROLL
      for (int64_t byte = 0; byte < kBytes; byte += 2 * kCacheLine) prefetch(ahead, byte);
    } else if constexpr (kReach == Reach::kMemory) {
      prefetch_tile<kLevel, P, kPacks>(unchecked_address(x_, column[distance_] * x_stride_),
                                       straddles_lines_, shape_.last);
    }
    sums.add(static_cast<const T*>(unchecked_address(x_, *column * x_stride_)), shape_, weight);
  }

  // Returns the first entry that is left.
  FS_INLINE int64_t add_interleaved(Sums<P, kPacks>& sums, const uint32_t* columns,
                                    const T* weights, int64_t length) const {
    Sums<P, kPacks> others[3];
    int64_t entry = 0;
    for (; entry + 4 <= length; entry += 4) {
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

  // The processor's own prefetcher falls behind on these, or cannot follow a clustered order. A
  // loop over their lines would be mispredicted once for each row.
  FS_INLINE void prefetch_for(const Segment& later, const uint32_t* columns) const {
    const T* weights =
        static_cast<const T*>(product_.weights) + (later.first_entry & product_.entry_mask);
    prefetch(weights);
    prefetch(unchecked_address(weights, later.length / 2));
    prefetch(unchecked_address(weights, later.length));
    prefetch(columns, 1024);
    if (product_.streams) return;
    const int64_t row = later.target * product_.out_stride + shape_.first;
    prefetch_tile<Prefetch::kToL1, P, kPacks>(unchecked_address(static_cast<T*>(product_.out), row),
                                              true, shape_.last);
  }

  const PanelProduct& product_;
  TileShape<P, kPacks> shape_;
  const T* x_;
  int64_t x_stride_;
  int64_t distance_;
  bool straddles_lines_ = false;
};

template <Reach kReach, Prefetch kLevel = Prefetch::kToL1, class P, int kPacks>
[[gnu::noinline]] void sum_segments(const PanelProduct& product, TileShape<P, kPacks> shape) {
  const SegmentSums<kReach, kLevel, P, kPacks> sums(product, shape);
  if constexpr (kReach != Reach::kMemory) {
    if (!(product.form->is_clustered || product.divides || product.streams))
      return sums.template run<true>();
  }
  sums.template run<false>();
}

// Each block's rows of x are copied side by side, where they are aligned and share no set of L1.
template <class P, int kPacks>
[[gnu::noinline]] void sum_blocks(const PanelProduct& product, const TileShape<P, kPacks> shape) {
  using T = typename P::Element;
  using Tile = Sums<P, kPacks>;
  constexpr int64_t kWidth = int64_t{kPacks} * P::kSize;
  const prepared::Form& form = *product.form;
  const T* x = static_cast<const T*>(product.x) + shape.first;
  const T* weights = static_cast<const T*>(product.weights);
  const uint32_t entry_mask = product.entry_mask;
  T* rows = static_cast<T*>(product.workspace);
  T* totals = rows + prepared::kBlockColumns * kWidth;
  const std::span segments =
      form.segments.subspan(product.panel.first_segment, product.panel.num_segments);
  __builtin_memset(totals, 0, segments.size() * kWidth * sizeof(T));

  for (const Block& block :
       form.blocks.subspan(product.panel.first_block, product.panel.num_blocks)) {
    const uint32_t* columns = form.block_columns.data() + block.first_column;
    for (int64_t slot = 0; slot < block.num_columns; ++slot) {
      prefetch_tile<Prefetch::kToL1, P, kPacks>(
          unchecked_address(x, columns[slot + 8] * product.x_stride), true, shape.last);
      Tile row;
      row.load(x + columns[slot] * product.x_stride, shape);
      row.store(rows + slot * kWidth, Tile::kPacked);
    }
    const uint8_t* slots = form.slots.data() + block.first_slot;
    const Run* run = form.runs.data() + block.first_run;
    for (const Run* last = run + block.num_runs; run != last; ++run) {
      prefetch_tile<Prefetch::kToL1, P, kPacks>(totals + run[2].segment * kWidth, false, 0);
      prefetch(unchecked_address(weights, run[6].first_entry & entry_mask));
      prefetch(unchecked_address(weights, (run[6].first_entry + run[6].length) & entry_mask));
      const T* own = weights + (run->first_entry & entry_mask);
      const int64_t length = run->length;
      Tile sums;
      sums.load(totals + run->segment * kWidth, Tile::kPacked);
      for (int64_t entry = 0; entry < length; ++entry) {
        sums.add(static_cast<const T*>(unchecked_address(rows, slots[entry] * kWidth)),
                 Tile::kPacked, own[entry]);
      }
      sums.store(totals + run->segment * kWidth, Tile::kPacked);
      slots += length;
    }
  }

  T* out = static_cast<T*>(product.out) + shape.first;
  for (const Segment& segment : segments) {
    Tile sums;
    sums.load(totals, Tile::kPacked);
    sums.finish(out + segment.target * product.out_stride, shape, product.divides, product.streams,
                segment.length);
    totals += kWidth;
  }
}

template <class P, int kPacks>
FS_INLINE void sum_tile(const PanelProduct& product, TileShape<P, kPacks> shape) {
  if (product.reach == Reach::kCore) return sum_segments<Reach::kCore>(product, shape);
  if (product.reach == Reach::kSharedCache)
    return sum_segments<Reach::kSharedCache>(product, shape);
  if (product.prefetching.level == Prefetch::kToL1)
    return sum_segments<Reach::kMemory>(product, shape);
  sum_segments<Reach::kMemory, Prefetch::kToL2>(product, shape);
}

template <class T>
void panel_product(const PanelProduct& product) {
  visit_widest_pack<T>(product.width, [&]<class P>() {
    if constexpr (P::kSize == kFullPack<T>) {
      if (product.panel.num_blocks > 0 && shortest_interleaved<P>(product.width) == INT64_MAX) {
        constexpr int kMostPacks = lesser<int>(8, prepared::kBlockTileBytes / kRegisterBytes);
        return for_each_tile<P, kMostPacks>(0, product.width, [&](auto shape) {
          sum_blocks(product, shape);
          return true;
        });
      }
    }
    return for_each_tile_of_sum<P>(product.width, [&](auto shape) {
      sum_tile(product, shape);
      return true;
    });
  });
  if (product.streams) finish_streaming();
}

}  // namespace

// In the order of DType.
extern constinit const prepared::PanelProductFn kPanelProducts[]{panel_product<float>,
                                                                 panel_product<double>};

}  // namespace fastsparse::cpu::FS_ISA
