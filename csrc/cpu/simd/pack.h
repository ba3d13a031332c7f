// The SIMD layer: compiler vector extensions, and intrinsics where those convert badly. Everything
// in this folder is compiled once per instruction set, in the namespace that FS_ISA names.
//
// No pack is loaded or stored with a mask. A row that does not divide into packs ends in a pack
// that overlaps its neighbour, and a row narrower than a register uses a narrower pack.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dtype.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace fastsparse::cpu::FS_ISA {

#ifdef __AVX512F__
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

template <class Element, int kLanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef Element Type __attribute__((vector_size(kLanes * sizeof(Element))));
};

template <class Element, int kLanes>
using Vector = typename VectorOf<Element, kLanes>::Type;

template <class T>
inline constexpr int kFullPack = kRegisterBytes / sizeof(Accumulator<T>);

// kCount consecutive elements of T, held as accumulators. Spare lanes load as zero.
template <class T, int kCount>
struct Pack {
  using Element = T;
  using Acc = Accumulator<T>;
  using Integer = std::conditional_t<sizeof(Acc) == 8, int64_t, int32_t>;
  static constexpr int kSize = kCount;
  static constexpr int kLanes = greater<int>(kCount, 16 / sizeof(Acc));
  using Values = Vector<Acc, kLanes>;
  using Integers = Vector<Integer, kLanes>;

  FS_INLINE static Values all(Acc value) { return value - Values{}; }

  // Whether a compiler fuses `a * b + c` depends on the loop around it, and two loops must agree.
  FS_INLINE static Values multiply_add(Values a, Values b, Values c) {
#ifdef __AVX512F__
    if constexpr (sizeof(Values) == 64 && sizeof(Acc) == 4) return _mm512_fmadd_ps(a, b, c);
    if constexpr (sizeof(Values) == 64 && sizeof(Acc) == 8) return _mm512_fmadd_pd(a, b, c);
#endif
#ifdef __AVX2__
    if constexpr (sizeof(Values) == 32 && sizeof(Acc) == 4) return _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof(Values) == 32 && sizeof(Acc) == 8) return _mm256_fmadd_pd(a, b, c);
    if constexpr (sizeof(Values) == 16 && sizeof(Acc) == 4) return _mm_fmadd_ps(a, b, c);
    if constexpr (sizeof(Values) == 16 && sizeof(Acc) == 8) return _mm_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
    if constexpr (sizeof(Acc) == 4) return vfmaq_f32(c, a, b);
    if constexpr (sizeof(Acc) == 8) return vfmaq_f64(c, a, b);
#endif
    return a * b + c;
  }

  FS_INLINE static Integers lane_numbers() {
    Integers numbers{};
    for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
    return numbers;
  }

  FS_INLINE static Values load(const T* from) {
    if constexpr (kCount < kLanes && kIs16BitFloat<T>) {
      return widen_bits(kCount == 1 ? Bits{from[0].bits}
                                    : Bits{from[0].bits, from[kCount - 1].bits});
    } else if constexpr (kCount == 1) {
      return Values{widen(from[0])};
    } else if constexpr (kCount < kLanes) {
      return Values{widen(from[0]), widen(from[1])};
    } else if constexpr (kIs16BitFloat<T>) {
      return widen_bits(read<Bits>(from));
    } else {
      return read<Values>(from);
    }
  }

  FS_INLINE static void store(T* to, Values values) {
    if constexpr (kIs16BitFloat<T>) {
      const Bits bits = narrow_bits(values);
      __builtin_memcpy(to, &bits, kCount * sizeof(T));
    } else if constexpr (kCount < kLanes) {
      for (int lane = 0; lane < kCount; ++lane) to[lane] = values[lane];
    } else {
      __builtin_memcpy(to, &values, sizeof(values));
    }
  }

  // A store to aligned memory that does not read the line first, where the pack fills a register.
  FS_INLINE static void stream(T* to, Values values) {
#ifdef __AVX512F__
    if constexpr (kCount * sizeof(T) == 64)
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(values));
#elif defined(__AVX2__)
    if constexpr (kCount * sizeof(T) == 32)
      return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(values));
#endif
    store(to, values);
  }

  FS_INLINE static void store_integers(int64_t* to, Integers integers) {
    const auto wide = __builtin_convertvector(integers, Vector<int64_t, kLanes>);
    __builtin_memcpy(to, &wide, kCount * sizeof(int64_t));
  }

 private:
  using Bits = Vector<uint16_t, kLanes>;
  using Words = Vector<uint32_t, kLanes>;
  static constexpr bool kIsHalf = std::is_same_v<T, Half>;

  template <class V>
  FS_INLINE static V read(const T* from) {
    V vector;
    __builtin_memcpy(&vector, from, sizeof(vector));
    return vector;
  }

  // Out of line, as they are long and every unrolled loop would repeat them.
  [[gnu::noinline]] static Values widen_in_software(Bits bits) {
    Values values{};
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = Half{bits[lane]}.to_float();
    return values;
  }

  [[gnu::noinline]] static Bits narrow_in_software(Values values) {
    Bits bits{};
    for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Half::from_float(values[lane]).bits;
    return bits;
  }

  FS_INLINE static Values widen_bits(Bits bits) {
#ifdef __AVX512F__
    // The unmasked forms of these intrinsics trip GCC 12's uninitialised-value warning.
    if constexpr (kLanes == 16 && kIsHalf) return _mm512_maskz_cvtph_ps(0xffff, __m256i(bits));
    if constexpr (kLanes == 16) {
      return Values(Words(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(bits))) << 16);
    }
#endif
#ifdef __AVX2__
    if constexpr (kLanes == 8 && kIsHalf) return _mm256_cvtph_ps(__m128i(bits));
    if constexpr (kLanes == 8) {
      // The broadcast is part of the load, which leaves one shuffle and no shift.
      const __m256i spread = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706,  //
                                               -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
      return Values(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(bits)), spread));
    }
    if constexpr (kLanes == 4 && kIsHalf) return _mm_cvtph_ps(__m128i{bit_cast<int64_t>(bits)});
#elif defined(__aarch64__)
    if constexpr (kIsHalf) return Values(vcvt_f32_f16(float16x4_t(bits)));
#endif
    if constexpr (kIsHalf) {
      return widen_in_software(bits);
    } else {
      return Values(__builtin_convertvector(bits, Words) << 16);
    }
  }

  FS_INLINE static Bits narrow_bits(Values values) {
    if constexpr (kIsHalf) {
#ifdef __AVX512F__
      if constexpr (kLanes == 16) return Bits(_mm512_maskz_cvtps_ph(0xffff, values, 0));
#endif
#ifdef __AVX2__
      if constexpr (kLanes == 8) return Bits(_mm256_cvtps_ph(values, 0));
      if constexpr (kLanes == 4) return bit_cast<Bits>(_mm_cvtps_ph(values, 0)[0]);
#elif defined(__aarch64__)
      return Bits(vcvt_f16_f32(float32x4_t(values)));
#endif
      return narrow_in_software(values);
    } else {
      const auto words = Words(values);
      // NOLINTNEXTLINE(misc-redundant-expression): all ones for NaN, which is a NaN again
      const Words rounded = (words + 0x7fff + ((words >> 16) & 1)) | Words(values != values);
#ifdef __AVX2__
      if constexpr (kLanes == 8) {
        const __m256i upper_halves = _mm256_set1_epi64x(0x0f0e'0b0a'0706'0302);
        const __m256i packed = _mm256_shuffle_epi8(__m256i(rounded), upper_halves);
        return Bits(_mm256_castsi256_si128(_mm256_permute4x64_epi64(packed, 0b1000)));
      }
#endif
      return __builtin_convertvector(rounded >> 16, Bits);
    }
  }
};

// Streamed stores are not ordered with the ones that tell other threads the work is done.
FS_INLINE void finish_streaming() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

// Calls `visitor.operator()<Pack>()` with the widest pack that fits in `width` elements.
template <class T, int kCount = kFullPack<T>, class Visitor>
FS_INLINE decltype(auto) visit_widest_pack(int64_t width, const Visitor& visitor) {
  if constexpr (kCount > 1) {
    if (width < kCount) return visit_widest_pack<T, kCount / 2>(width, visitor);
  }
  return visitor.template operator()<Pack<T, kCount>>();
}

// Adds halves until kLeft lanes hold the sum of all. A narrower vector is padded with zeros.
template <int kLeft, class Acc, int kLanes>
FS_INLINE Vector<Acc, kLeft> folded(Vector<Acc, kLanes> values) {
  if constexpr (kLanes == kLeft) {
    return values;
  } else if constexpr (kLanes < kLeft) {
    static_assert(kLanes == 2);
    return Vector<Acc, kLeft>{values[0], values[1]};
  } else {
    Vector<Acc, kLanes / 2> halves[2];
    __builtin_memcpy(halves, &values, sizeof(values));
    return folded<kLeft, Acc, kLanes / 2>(halves[0] + halves[1]);
  }
}

template <class Acc, int kLanes>
FS_INLINE Acc sum_of_lanes(Vector<Acc, kLanes> values) {
  const auto pair = folded<2, Acc, kLanes>(values);
  return pair[0] + pair[1];
}

}  // namespace fastsparse::cpu::FS_ISA
