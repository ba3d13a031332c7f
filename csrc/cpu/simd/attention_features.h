// The loops of attention that read features.
#pragma once

#include "cpu/messages/attention_window.h"
#include "cpu/reduce/window.h"
#include "cpu/simd/chains.h"

namespace fastsparse::cpu::FS_ISA {

// A chain is an entry. A product does not depend on which of its operands is the gathered one.
template <class P>
void dots_with_pack(const HeadWindow window, const DenseInput own, const Gathered other,
                    typename P::Acc* products) {
  using T = typename P::Element;
  using Values = typename P::Values;
  const T* own_rows = static_cast<const T*>(own.data) + own.offset(window.first_head, 0);
  const T* other_rows =
      static_cast<const T*>(other.rows.data) + other.rows.offset(window.first_head, 0);
  const int64_t last = other.width - P::kSize;
  const auto repeated = static_cast<typename P::Integer>(-other.width & (P::kSize - 1));
  const auto is_new = P::lane_numbers() >= repeated;
  const int64_t adjacent_heads = other.rows.slice_stride == other.width ? window.num_heads : 1;
  const int64_t bytes = adjacent_heads * other.width * int64_t{sizeof(T)};
  const int64_t distance = other.prefetching.distance(bytes, kLookahead - kChains);

  for (int64_t entry = 0; entry < window.num_entries; entry += kChains) {
    const T* a[kChains];
    const T* b[kChains];
    FS_UNROLL
    for (int i = 0; i < kChains; ++i) {
      a[i] = own_rows + window.row[entry + i] * own.row_stride;
      b[i] = other_rows + window.col[entry + i] * other.rows.row_stride;
      const T* ahead = other_rows + window.col[entry + i + distance] * other.rows.row_stride;
      prefetch_row(other.prefetching.level, ahead, 0, bytes);
    }
    for (int64_t head = 0; head < window.num_heads; ++head) {
      const auto product = [&](int i, int64_t feature) __attribute__((always_inline)) {
        return P::load(a[i] + head * own.slice_stride + feature) *
               P::load(b[i] + head * other.rows.slice_stride + feature);
      };
      Values sums[kChains];
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) sums[i] = is_new ? product(i, last) : Values{};
      for (int64_t feature = 0; feature < last; feature += P::kSize) {
        FS_UNROLL
        for (int i = 0; i < kChains; ++i) sums[i] += product(i, feature);
      }
      store_sums_of_lanes<P>(products + head * kPanelStride + entry, sums);
    }
  }
}

template <class T>
void attention_dots(const HeadWindow& window, const DenseInput& own, const Gathered& other,
                    void* products) {
  auto* panel = static_cast<Accumulator<T>*>(products);
  if (other.width == 0) {
    __builtin_memset(panel, 0, kPanelHeads * kPanelStride * sizeof(*panel));
    return;
  }
  visit_widest_pack<T>(other.width,
                       [&]<class P>() { dots_with_pack<P>(window, own, other, panel); });
}

// Where one pack of one head lies in a panel, in a row of x and in a row of the output.
struct Chain {
  int64_t weights;
  int64_t x;
  int64_t out;
};

template <class P>
FS_INLINE void sum_chains(const HeadWindow& window, const typename P::Acc* weights,
                          const Gathered& x, const WindowOutput& out,
                          const Chain (&chains)[kChains]) {
  using T = typename P::Element;
  using Acc = typename P::Acc;
  const auto* rows = static_cast<const T*>(x.rows.data);
  const int64_t distance = x.prefetching.distance(kChains * kCacheLine, kLookahead);
  for (int64_t row = 0; row < window.num_rows; ++row) {
    typename P::Values sums[kChains] = {};
    for (int64_t entry = window.bounds[row]; entry < window.bounds[row + 1]; ++entry) {
      const T* ahead = rows + window.col[entry + distance] * x.rows.row_stride;
      if (x.prefetching.level == Prefetch::kToL2) {
        FS_UNROLL
        for (const Chain& chain : chains) prefetch<Prefetch::kToL2>(ahead + chain.x);
      } else if (x.prefetching.level == Prefetch::kToL1) {
        FS_UNROLL
        for (const Chain& chain : chains) prefetch(ahead + chain.x);
      }
      const T* source = rows + window.col[entry] * x.rows.row_stride;
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) {
        sums[i] += weights[chains[i].weights + entry] * P::load(source + chains[i].x);
      }
    }
    FS_UNROLL
    for (int i = 0; i < kChains; ++i) {
      const int64_t offset = row * out.rows.row_stride + chains[i].out;
      if (kIs16BitFloat<T> && !out.holds_accumulators) {
        P::store(static_cast<T*>(out.rows.data) + offset, sums[i]);
      } else {
        Pack<Acc, P::kSize>::store(static_cast<Acc*>(out.rows.data) + offset, sums[i]);
      }
    }
  }
}

// Narrow heads thus share a pass over the entries. Spare chains repeat the last pack.
template <class P>
void weighted_sums_with_pack(const HeadWindow window, const typename P::Acc* weights,
                             const Gathered x, const WindowOutput out) {
  const int64_t packs_per_head = ceil_div(x.width, P::kSize);
  const int64_t num_packs = window.num_heads * packs_per_head;
  for (int64_t first = 0; first < num_packs; first += kChains) {
    Chain chains[kChains];
    for (int i = 0; i < kChains; ++i) {
      const int64_t pack = lesser(first + i, num_packs - 1);
      const int64_t head = pack / packs_per_head;
      const int64_t feature = lesser(pack % packs_per_head * P::kSize, x.width - P::kSize);
      chains[i] = {head * kPanelStride, x.rows.offset(window.first_head + head, 0) + feature,
                   out.rows.offset(window.first_head + head, 0) + feature};
    }
    sum_chains<P>(window, weights, x, out, chains);
  }
}

template <class T>
void attention_weighted_sums(const HeadWindow& window, const void* weights, const Gathered& x,
                             const WindowOutput& out) {
  visit_widest_pack<T>(x.width, [&]<class P>() {
    weighted_sums_with_pack<P>(window, static_cast<const Accumulator<T>*>(weights), x, out);
  });
}

}  // namespace fastsparse::cpu::FS_ISA
