#pragma once

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

consteval double inverse_factorial(int n) {
  return n <= 1 ? 1.0 : inverse_factorial(n - 1) / n;
}

template <class P, int kTerm, int kDegree>
FS_INLINE typename P::Values taylor_exp(typename P::Values r) {
  constexpr auto kCoefficient = static_cast<typename P::Acc>(inverse_factorial(kTerm));
  if constexpr (kTerm == kDegree) {
    return P::all(kCoefficient);
  } else {
    return taylor_exp<P, kTerm + 1, kDegree>(r) * r + kCoefficient;
  }
}

// exp(x) for x <= 0 or NaN, to about one unit in the last place. Subnormal results flush to zero.
template <class P>
FS_INLINE typename P::Values exp_of_nonpositive(typename P::Values x) {
  using Acc = typename P::Acc;
  using Values = typename P::Values;
  using Words = Vector<std::make_unsigned_t<typename P::Integer>, P::kLanes>;
  constexpr bool kIsDouble = sizeof(Acc) == 8;
  constexpr Acc kUnderflow = kIsDouble ? -708 : -87;
  // Adding this rounds to an integer n and leaves the exponent field of 2^n in the low bits.
  constexpr Acc kRounder = kIsDouble ? 0x1.8p52 + 1023 : 0x1.8p23 + 127;
  // ln 2 in two parts, the first so short that its product with n is exact.
  constexpr Acc kLn2High = 0.693359375;
  constexpr auto kLn2Low = static_cast<Acc>(-2.1219444005469058e-4);
  constexpr auto kLog2E = static_cast<Acc>(1.4426950408889634);

  const auto underflows = x < kUnderflow;
  x = underflows ? Values{} : x;
  const Values rounded = x * kLog2E + kRounder;
  const Values n = rounded - kRounder;
  const Values r = x - n * kLn2High - n * kLn2Low;
  const auto power = Values(Words(rounded) << (kIsDouble ? 52 : 23));
  return underflows ? Values{} : taylor_exp<P, 0, (kIsDouble ? 13 : 7)>(r) * power;
}

}  // namespace fastsparse::cpu::FS_ISA
