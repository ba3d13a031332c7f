#pragma once

#include "cpu/simd/pack.h"
#include "cpu/window.h"

namespace fastsparse::cpu::FS_ISA {

template <class P>
void dot_with_pack(const DotWindow window) {
  using T = typename P::Element;
  using Acc = typename P::Acc;
  using Values = typename P::Values;
  const auto* a_rows = static_cast<const T*>(window.a);
  const auto* b_rows = static_cast<const T*>(window.b);
  const int64_t last = window.width - P::kSize;
  const auto repeated = static_cast<typename P::Integer>(-window.width & (P::kSize - 1));
  const auto is_new = P::lane_numbers() >= repeated;
  const int64_t row_bytes = window.width * int64_t{sizeof(T)};
  const int64_t distance = prefetch_distance(window.prefetch, row_bytes, kLookahead);

  for (int64_t entry = 0; entry < window.num_entries; ++entry) {
    const T* a = a_rows + window.row[entry] * window.a_stride;
    const T* b = b_rows + window.col[entry] * window.b_stride;
    const T* ahead = b_rows + window.col[entry + distance] * window.b_stride;
    prefetch_row(window.prefetch, ahead, 0, row_bytes);
    Values sum = is_new ? P::load(a + last) * P::load(b + last) : Values{};
    for (int64_t feature = 0; feature < last; feature += P::kSize) {
      sum += P::load(a + feature) * P::load(b + feature);
    }
    static_cast<Acc*>(window.sums)[entry] += sum_of_lanes<Acc, P::kLanes>(sum);
  }
}

template <class T>
void dot_window(const DotWindow& window) {
  visit_widest_pack<T>(window.width, [&]<class P>() { dot_with_pack<P>(window); });
}

}  // namespace fastsparse::cpu::FS_ISA
