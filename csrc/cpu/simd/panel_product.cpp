// Sums over the panels of a prepared pattern. Nothing is checked here: the form is our own.
#include "cpu/prepared/panel_product.h"

#include "cpu/simd/block_sums.h"
#include "cpu/simd/bundle_sums.h"
#include "cpu/simd/row_sums.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

using prepared::Panel;
using prepared::PanelProduct;

// Returns false if the panel is still to be summed, as no bundles or blocks have served.
template <class P>
FS_INLINE bool sum_over_shared_columns(const PanelProduct& product, const Panel& panel) {
  if (shortest_interleaved<P>(product.width) != INT64_MAX) return false;
  if constexpr (kSumsBundles) {
    if (panel.bundles.count > 0) return BundleSums<P>(product).run(panel);
  }
  constexpr int kMostPacks = lesser<int>(8, prepared::kBlockTileBytes / kRegisterBytes);
  return panel.blocks.count > 0 && for_each_tile<P, kMostPacks>(0, product.width, [&](auto shape) {
           sum_blocks(product, panel, shape);
           return true;
         });
}

template <class P>
FS_INLINE void sum_panel(const PanelProduct& product, const Panel& panel) {
  const auto sum = [&](auto shape) {
    sum_one_by_one(product, panel, shape);
    return true;
  };
  if constexpr (P::kSize == kFullPack<typename P::Element>) {
    if (sum_over_shared_columns<P>(product, panel)) return;
  }
  // A second pass would fetch the lines between the tiles again, and mispredict each row again.
  if constexpr (kRegisterBytes == 32 && P::kSize == 8) {
    constexpr int kMostPacks = 14;
    if (product.width <= kMostPacks * P::kSize) {
      for_each_tile<P, kMostPacks>(0, product.width, sum);
      return;
    }
  }
  for_each_tile_of_sum<P>(product.width, sum);
}

template <class T>
void panel_product(const PanelProduct& product, const Panel& panel) {
  visit_widest_pack<T>(product.width, [&]<class P>() { sum_panel<P>(product, panel); });
  if (product.streams) finish_streaming();
}

}  // namespace

extern constinit const prepared::PanelKernels kPanelKernels{
    .product = {panel_product<float>, panel_product<double>}, .sums_bundles = kSumsBundles};

}  // namespace fastsparse::cpu::FS_ISA
