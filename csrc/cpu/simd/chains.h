// Loops over features keep four independent sums in registers, which hides the latency of each.
#pragma once

#include "cpu/simd/deinterleave.h"

namespace fastsparse::cpu::FS_ISA {

inline constexpr int kChains = 4;

template <class Acc, int kLanes>
FS_INLINE Vector<Acc, kChains> sum_of_blocks(Vector<Acc, kLanes> values) {
  if constexpr (kLanes == kChains) {
    return values;
  } else {
    Vector<Acc, kLanes / 2> halves[2];
    __builtin_memcpy(halves, &values, sizeof(values));
    return sum_of_blocks<Acc, kLanes / 2>(halves[0] + halves[1]);
  }
}

// Sharing their shuffles makes four horizontal sums cost little more than one.
template <class P>
FS_INLINE void store_sums_of_lanes(typename P::Acc* to, const typename P::Values (&sums)[kChains]) {
  using Values = typename P::Values;
  constexpr int kBlock = lesser(P::kLanes, kChains);
  const auto pairwise = [](Values a, Values b) {
    return evens<P, kBlock>(a, b) + odds<P, kBlock>(a, b);
  };
  const Values pairs[2] = {pairwise(sums[0], sums[1]), pairwise(sums[2], sums[3])};
  if constexpr (kBlock == 2) {
    __builtin_memcpy(to, pairs, sizeof(pairs));
  } else {
    const auto totals = sum_of_blocks<typename P::Acc, P::kLanes>(pairwise(pairs[0], pairs[1]));
    __builtin_memcpy(to, &totals, sizeof(totals));
  }
}

}  // namespace fastsparse::cpu::FS_ISA
