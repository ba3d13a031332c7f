#pragma once

#include <utility>

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

// Lanes are numbered through both operands, each of which has `num_lanes`.
constexpr int even_source(int lane, int block, int num_lanes) {
  const int doubled = lane % block * 2;
  return doubled / block * num_lanes + lane / block * block + doubled % block;
}

template <class P, int kBlock, int kFirst, int... kLane>
FS_INLINE typename P::Values every_other_lane(typename P::Values a, typename P::Values b,
                                              std::integer_sequence<int, kLane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (kFirst + even_source(kLane, kBlock, P::kLanes))...);
#else
  constexpr typename P::Integers kSources{(kFirst + even_source(kLane, kBlock, P::kLanes))...};
  return __builtin_shuffle(a, b, kSources);
#endif
}

// In each block of lanes, the even ones of `a` followed by those of `b`.
template <class P, int kBlock = P::kLanes>
FS_INLINE typename P::Values evens(typename P::Values a, typename P::Values b) {
  return every_other_lane<P, kBlock, 0>(a, b, std::make_integer_sequence<int, P::kLanes>{});
}

template <class P, int kBlock = P::kLanes>
FS_INLINE typename P::Values odds(typename P::Values a, typename P::Values b) {
  return every_other_lane<P, kBlock, 1>(a, b, std::make_integer_sequence<int, P::kLanes>{});
}

}  // namespace fastsparse::cpu::FS_ISA
