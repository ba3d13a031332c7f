// Sums a prepared panel bundle by bundle. Each row of x is loaded once for all the segments of a
// bundle, and one that lacks its column gives it a weight of zero.
#pragma once

#include <cfenv>

#include "cpu/simd/expand.h"
#include "cpu/simd/tile_sums.h"

namespace fastsparse::cpu::FS_ISA {

// With narrow registers the arithmetic on zeros would cost more than the loads that it saves.
inline constexpr bool kSumsBundles = kRegisterBytes >= 32;

template <class P>
class BundleSums {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each bundle fills the weights
  explicit BundleSums(const prepared::PanelProduct& product) : product_(product) {}

  // Adding zero times x changes a sum if x is not finite, if the sum has underflowed to -0, or if
  // it is +0 and rounded down. Returns false if so, and the panel then has to be summed another
  // way.
  bool run(const prepared::Panel& panel) {
    if (std::fegetround() == FE_DOWNWARD) return false;
    std::fexcept_t callers_flag{};
    std::fegetexceptflag(&callers_flag, FE_UNDERFLOW);
    std::feclearexcept(FE_UNDERFLOW);
    const bool is_exact = sum_while_finite(panel) && std::fetestexcept(FE_UNDERFLOW) == 0;
    std::fesetexceptflag(&callers_flag, FE_UNDERFLOW);
    return is_exact;
  }

 private:
  using T = typename P::Element;
  static constexpr int kSegments = prepared::kBundleSegments;
  // Each pack takes a register for each segment, and a few more hold the weights and x.
  static constexpr int kMostPacks = kRegisterBytes == 64 ? 8 : 4;

  [[gnu::noinline]] bool sum_while_finite(const prepared::Panel& panel) {
    const prepared::Segment* segments = product_.form->segments.data() + panel.segments.first;
    for (const prepared::Bundle& bundle : slice(product_.form->bundles, panel.bundles)) {
      expand_weights(bundle, segments);
      const auto sum = [&](auto shape) {
        return straddles_lines(product_, shape)
                   ? sum_tile<Lines::kAllAndOneMore>(bundle, segments, shape)
                   : sum_tile<Lines::kAll>(bundle, segments, shape);
      };
      if (!for_each_tile<P, kMostPacks>(0, product_.width, sum)) return false;
      segments += kSegments;
    }
    return true;
  }

  FS_INLINE const T* weights_of(const prepared::Segment& segment) const {
    return static_cast<const T*>(product_.weights) + (segment.first_entry & product_.entry_mask);
  }

  FS_INLINE void expand_weights(const prepared::Bundle& bundle, const prepared::Segment* segments) {
    const uint16_t* mask = product_.form->masks.data() + bundle.first_mask;
    for (int member = 0; member < kSegments; ++member) {
      const T* from = weights_of(segments[member]);
      const T* next = weights_of(segments[member + kSegments]);
      for (int64_t done = 0; done < bundle.columns.count; done += prepared::kMaskBits) {
        prefetch<Prefetch::kToL2>(unchecked_address(next, done));
        from = expand(from, *mask++, weights_[member] + done);
      }
    }
  }

  // Returns whether every sum is finite.
  template <Lines kLines, int kPacks>
  [[gnu::noinline]] bool sum_tile(const prepared::Bundle& bundle, const prepared::Segment* segments,
                                  const TileShape<P, kPacks> shape) const {
    const T* x = static_cast<const T*>(product_.x) + shape.first;
    const int64_t x_stride = product_.x_stride;
    const int64_t distance = prefetch_distance(product_, shape);
    const uint32_t* columns = product_.form->bundle_columns.data() + bundle.columns.first;
    TileSums<P, kPacks> sums[kSegments];
    for (int64_t i = 0, count = bundle.columns.count; i < count; ++i) {
      prefetch_tile<Prefetch::kToL1, kLines>(unchecked_address(x, columns[i + distance] * x_stride),
                                             shape);
      const auto* row = static_cast<const T*>(unchecked_address(x, columns[i] * x_stride));
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) {
        const auto features = in_register(P::load(row + shape.offset_of(pack)));
        FS_UNROLL
        for (int member = 0; member < kSegments; ++member) {
          auto& sum = sums[member].packs[pack];
          sum = P::multiply_add(features, P::all(weights_[member][i]), sum);
        }
      }
    }
    typename P::Values zeros{};
    FS_UNROLL
    for (int member = 0; member < kSegments; ++member) {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) zeros += sums[member].packs[pack] * 0;
      T* out = static_cast<T*>(product_.out) + segments[member].target * product_.out_stride;
      sums[member].finish(out + shape.first, shape, product_, segments[member].length);
    }
    return sum_of_lanes<T, P::kLanes>(zeros) == 0;
  }

  // Keeps the compiler from loading it again for each use.
  FS_INLINE static typename P::Values in_register(typename P::Values values) {
#ifdef __AVX2__
    asm("" : "+v"(values));
#endif
    return values;
  }

  const prepared::PanelProduct& product_;
  alignas(kCacheLine) T weights_[kSegments][prepared::kMostBundleColumns];
};

}  // namespace fastsparse::cpu::FS_ISA
