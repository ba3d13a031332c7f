// Four dot products at a time, so that they share the shuffles that add up their lanes.
#pragma once

#include "cpu/reduce/window.h"
#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

// Lane i of the result is the sum of the lanes of v[i].
template <class Four>
FS_INLINE Four sums_of_lanes(const Four (&v)[4]) {
  const Four ab =
      Four{v[0][0], v[1][0], v[0][1], v[1][1]} + Four{v[0][2], v[1][2], v[0][3], v[1][3]};
  const Four cd =
      Four{v[2][0], v[3][0], v[2][1], v[3][1]} + Four{v[2][2], v[3][2], v[2][3], v[3][3]};
  return Four{ab[0], ab[1], cd[0], cd[1]} + Four{ab[2], ab[3], cd[2], cd[3]};
}

template <class P, Prefetch kLevel>
[[gnu::noinline]] void dot_with_pack(const DotWindow window) {
  using T = typename P::Element;
  using Acc = typename P::Acc;
  using Values = typename P::Values;
  const auto* a_rows = static_cast<const T*>(window.a);
  const auto* b_rows = static_cast<const T*>(window.b);
  const int64_t last = window.width - P::kSize;
  const auto repeated = static_cast<typename P::Integer>(-window.width & (P::kSize - 1));
  const auto is_new = P::lane_numbers() >= repeated;
  const int64_t distance =
      window.prefetching.distance(window.width * int64_t{sizeof(T)}, kLookahead - 4);

  for (int64_t first = 0; first < window.num_entries; first += 4) {
    Vector<Acc, 4> quads[4];
    FS_UNROLL
    for (int64_t entry = first; entry < first + 4; ++entry) {
      const T* a = a_rows + window.row[entry] * window.a_stride;
      const T* b = b_rows + window.col[entry] * window.b_stride;
      const T* ahead = b_rows + window.col[entry + distance] * window.b_stride;
      prefetch<kLevel>(ahead + window.width - 1);
      Values sum = is_new ? P::load(a + last) * P::load(b + last) : Values{};
      for (int64_t feature = 0; feature < last; feature += P::kSize) {
        prefetch<kLevel>(ahead + feature);
        sum += P::load(a + feature) * P::load(b + feature);
      }
      quads[entry - first] = folded<4, Acc, P::kLanes>(sum);
    }
    Vector<Acc, 4> sums;
    Acc* out = static_cast<Acc*>(window.sums) + first;
    __builtin_memcpy(&sums, out, sizeof(sums));
    sums += sums_of_lanes(quads);
    __builtin_memcpy(out, &sums, sizeof(sums));
  }
}

template <class T>
void dot_window(const DotWindow& window) {
  visit_widest_pack<T>(window.width, [&]<class P>() {
    switch (window.prefetching.level) {
      case Prefetch::kNone:
        return dot_with_pack<P, Prefetch::kNone>(window);
      case Prefetch::kToL1:
        return dot_with_pack<P, Prefetch::kToL1>(window);
      case Prefetch::kToL2:
        return dot_with_pack<P, Prefetch::kToL2>(window);
    }
  });
}

}  // namespace fastsparse::cpu::FS_ISA
