// Sine and cosine in registers. CUDA's own reduce a large argument through an array in local
// memory, which gives a stack to every kernel that calls them.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/launch.cuh"

namespace fastsparse::cuda {

// 128 bits of 2 / pi, from the one that is worth 2^(1 - exponent) down.
FS_DEVICE __uint128_t bits_of_two_over_pi(int exponent) {
  static const uint64_t kWords[] = {
      // the binary point follows the first
      0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
      0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
      0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
      0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
      0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08};
  const auto position = static_cast<unsigned>(exponent + 62);
  const uint64_t* words = kWords + position / 64;
  const unsigned shift = position % 64;
  return (__uint128_t{words[0]} << 64 | words[1]) << shift | words[2] >> 1 >> (63 - shift);
}

// sin(x + quarter_turns * pi / 2), by Payne and Hanek's reduction: x is an integer times a power of
// two, and the bits of 2 / pi that would only add whole turns are left out of their product.
template <class Real>
FS_DEVICE Real sine(Real x, unsigned quarter_turns) {
  if (quarter_turns == 0 && std::fabs(x) < Real{0x1p-30}) return x;  // x / pi could underflow
  Real half_turns = x * static_cast<Real>(0.318309886183790671538);
  if (std::fabs(x) > Real{0.75}) {
    constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
    const auto bits = bit_cast<uint64_t>(double{std::fabs(x)});
    // Quarter turns, with two bits before the point.
    __uint128_t angle = bits_of_two_over_pi(static_cast<int>(bits >> 52) - 1075) *
                        (bits % kLeadingOne + kLeadingOne);
    if (x < 0) angle = -angle;
    quarter_turns += (static_cast<unsigned>(angle >> 125) + 1) / 2;
    half_turns = static_cast<Real>(static_cast<int64_t>(angle >> 62)) * Real{0x1p-65} +
                 static_cast<Real>(static_cast<uint32_t>(angle >> 30)) * Real{0x1p-97};
    if (!is_finite(x)) half_turns = NAN;
  }
  Real sin;
  Real cos;
  sincospi(half_turns, &sin, &cos);
  const Real result = quarter_turns % 2 == 0 ? sin : cos;
  return quarter_turns % 4 < 2 ? result : -result;
}

}  // namespace fastsparse::cuda
