// Part of the SIMD layer: spreads consecutive elements over the places that a mask selects.
#pragma once

#include <array>

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

// For each mask of 8 bits, and each lane: its source with the sign bit set, or 0 if it has none.
inline constexpr auto kExpansions = [] {
  std::array<int64_t, 256> table{};
  for (int mask = 0; mask < 256; ++mask) {
    uint64_t lanes = 0;
    for (uint64_t lane = 0, source = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1) != 0) lanes |= (0x80 | source++) << 8 * lane;
    }
    table[mask] = static_cast<int64_t>(lanes);
  }
  return table;
}();

// Writes 16 elements, of which those outside the mask are zero. It reads only as many as it needs,
// and returns where they end.
template <class T>
FS_INLINE const T* expand(const T* from, uint16_t mask, T* to) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    _mm512_storeu_ps(to, _mm512_maskz_expandloadu_ps(mask, from));
    return from + __builtin_popcount(mask);
  } else {
    for (const auto half : {static_cast<uint8_t>(mask), static_cast<uint8_t>(mask >> 8)}) {
      _mm512_storeu_pd(to, _mm512_maskz_expandloadu_pd(half, from));
      from += __builtin_popcount(half);
      to += 8;
    }
    return from;
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    FS_UNROLL
    for (int shift = 0; shift < 16; shift += 8, to += 8) {
      const auto half = static_cast<uint8_t>(mask >> shift);
      const __m256i sources = _mm256_cvtepi8_epi32(__m128i{kExpansions[half]});
      const __m256 packed =
          _mm256_maskload_ps(from, __m256i(Pack<T, 8>::lane_numbers() < __builtin_popcount(half)));
      _mm256_storeu_ps(to, _mm256_and_ps(_mm256_permutevar8x32_ps(packed, sources),
                                         __m256(_mm256_srai_epi32(sources, 31))));
      from += __builtin_popcount(half);
    }
    return from;
  }
#endif
  for (int lane = 0; lane < 16; ++lane) to[lane] = 0;
  for (; mask != 0; mask &= mask - 1) to[__builtin_ctz(mask)] = *from++;
  return from;
}

}  // namespace fastsparse::cpu::FS_ISA
