// Sums a prepared panel block by block.
#pragma once

#include "cpu/simd/tile_sums.h"

namespace fastsparse::cpu::FS_ISA {

// Each block's rows of x are copied side by side, where they are aligned and share no set of L1.
template <class P, int kPacks>
[[gnu::noinline]] void sum_blocks(const prepared::PanelProduct& product,
                                  const prepared::Panel& panel, const TileShape<P, kPacks> shape) {
  using T = typename P::Element;
  using Sums = TileSums<P, kPacks>;
  constexpr int64_t kWidth = int64_t{kPacks} * P::kSize;
  const prepared::Form& form = *product.form;
  const T* x = static_cast<const T*>(product.x) + shape.first;
  const T* weights = static_cast<const T*>(product.weights);
  const uint32_t entry_mask = product.entry_mask;
  T* rows = static_cast<T*>(product.workspace);
  T* totals = rows + prepared::kBlockColumns * kWidth;
  __builtin_memset(totals, 0, panel.segments.count * kWidth * sizeof(T));

  for (const prepared::Block& block : slice(form.blocks, panel.blocks)) {
    const uint32_t* columns = form.block_columns.data() + block.columns.first;
    for (int64_t slot = 0; slot < block.columns.count; ++slot) {
      prefetch_tile<Prefetch::kToL1, Lines::kAllAndOneMore>(
          unchecked_address(x, columns[slot + 8] * product.x_stride), shape);
      Sums row;
      row.load(x + columns[slot] * product.x_stride, shape);
      row.store(rows + slot * kWidth, Sums::kPacked);
    }
    const uint8_t* slots = form.slots.data() + block.first_slot;
    const prepared::Run* run = form.runs.data() + block.runs.first;
    for (const prepared::Run* last = run + block.runs.count; run != last; ++run) {
      prefetch_tile<Prefetch::kToL1, Lines::kAll>(totals + run[2].segment * kWidth, shape);
      prefetch(unchecked_address(weights, run[6].first_entry & entry_mask));
      prefetch(unchecked_address(weights, (run[6].first_entry + run[6].length) & entry_mask));
      const T* own = weights + (run->first_entry & entry_mask);
      const int64_t length = run->length;
      Sums sums;
      sums.load(totals + run->segment * kWidth, Sums::kPacked);
      for (int64_t entry = 0; entry < length; ++entry) {
        sums.add(static_cast<const T*>(unchecked_address(rows, slots[entry] * kWidth)),
                 Sums::kPacked, own[entry]);
      }
      sums.store(totals + run->segment * kWidth, Sums::kPacked);
      slots += length;
    }
  }

  T* out = static_cast<T*>(product.out) + shape.first;
  for (const prepared::Segment& segment : slice(form.segments, panel.segments)) {
    Sums sums;
    sums.load(totals, Sums::kPacked);
    sums.finish(out + segment.target * product.out_stride, shape, product, segment.length);
    totals += kWidth;
  }
}

}  // namespace fastsparse::cpu::FS_ISA
