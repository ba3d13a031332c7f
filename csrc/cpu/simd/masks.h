// The rest of the SIMD layer: selections of lanes, for vectors of at most 32 bytes.
#pragma once

#include "core/arithmetic.h"
#include "cpu/simd/pack.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace fastsparse::cpu::FS_ISA {

template <class Lanes>
inline constexpr int kLanesOf = sizeof(Lanes) / sizeof(Lanes{}[0]);

// Neither takes NaN.
template <class Lanes>
FS_INLINE Lanes lanewise_min(Lanes a, Lanes b) {
  return a < b ? a : b;
}

template <class Lanes>
FS_INLINE Lanes lanewise_max(Lanes a, Lanes b) {
  return a > b ? a : b;
}

// Fused wherever the instruction set can, whatever the compiler would have chosen.
template <class Values>
FS_INLINE Values plus_square(Values sum, Values x) {
  [[maybe_unused]] constexpr bool kIsFloat = sizeof(x[0]) == 4;
#ifdef __AVX2__
  if constexpr (kIsFloat) return Values(_mm256_fmadd_ps(__m256(x), __m256(x), __m256(sum)));
  return Values(_mm256_fmadd_pd(__m256d(x), __m256d(x), __m256d(sum)));
#else
  return sum + x * x;
#endif
}

// One bit for each lane of a comparison's result.
template <class Integers>
FS_INLINE unsigned lane_bits(Integers mask) {
  [[maybe_unused]] constexpr bool kIsNarrow = sizeof(mask[0]) == 4;
#ifdef __AVX2__
  return kIsNarrow ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  return kIsNarrow ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanesOf<Integers>; ++lane) bits |= mask[lane] & (1U << lane);
  return bits;
#endif
}

// For each set of lanes, the 32-bit words that they consist of, and how many lanes they are.
template <int kLanes>
struct SelectedWords {
  static constexpr int kWordsPerLane = 8 / kLanes;

  alignas(32) int32_t words[1 << kLanes][8] = {};
  uint8_t counts[1 << kLanes] = {};

  constexpr SelectedWords() {
    for (int bits = 0; bits < 1 << kLanes; ++bits) {
      int next = 0;
      for (int word = 0; word < 8; ++word) {
        if ((bits >> (word / kWordsPerLane) & 1) != 0) words[bits][next++] = word;
      }
      counts[bits] = next / kWordsPerLane;
    }
  }
};

template <int kLanes>
inline constexpr SelectedWords<kLanes> kSelectedWords;

FS_INLINE int count_of(unsigned bits) {
  return kSelectedWords<8>.counts[bits];
}

// Writes the selected lanes one after the other, and anything in the rest of a whole vector.
template <class Integer, class Integers>
FS_INLINE void store_selected(Integer* to, Integers lanes, unsigned bits) {
#ifdef __AVX2__
  const auto* words = kSelectedWords<kLanesOf<Integers>>.words[bits];
  _mm256_storeu_si256(
      reinterpret_cast<__m256i*>(to),
      _mm256_permutevar8x32_epi32(__m256i(lanes),
                                  _mm256_load_si256(reinterpret_cast<const __m256i*>(words))));
#else
  FS_UNROLL
  for (int lane = 0; lane < kLanesOf<Integers>; ++lane) {
    *to = lanes[lane];
    to += bits >> lane & 1;
  }
#endif
}

// The same for the eight numbers from `first` on.
FS_INLINE void store_selected_numbers(int32_t* to, int32_t first, unsigned bits) {
  Vector<int32_t, 8> numbers;
  __builtin_memcpy(&numbers, kSelectedWords<8>.words[bits], sizeof(numbers));
  numbers += first;
  __builtin_memcpy(to, &numbers, sizeof(numbers));
}

// Puts the result of an associative operation on all lanes into each.
template <class Lanes, class Operation>
FS_INLINE Lanes across_lanes(Lanes lanes, Operation operation) {
  if constexpr (kLanesOf<Lanes> == 8) {
    lanes = operation(lanes, __builtin_shufflevector(lanes, lanes, 4, 5, 6, 7, 0, 1, 2, 3));
    lanes = operation(lanes, __builtin_shufflevector(lanes, lanes, 2, 3, 0, 1, 6, 7, 4, 5));
    return operation(lanes, __builtin_shufflevector(lanes, lanes, 1, 0, 3, 2, 5, 4, 7, 6));
  } else if constexpr (kLanesOf<Lanes> == 4) {
    lanes = operation(lanes, __builtin_shufflevector(lanes, lanes, 2, 3, 0, 1));
    return operation(lanes, __builtin_shufflevector(lanes, lanes, 1, 0, 3, 2));
  } else {
    return operation(lanes, __builtin_shufflevector(lanes, lanes, 1, 0));
  }
}

}  // namespace fastsparse::cpu::FS_ISA
