// The two 16-bit floating types, as storage only: all arithmetic happens in float.
#pragma once

#include <cstdint>

#include "core/arithmetic.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace fastsparse {

struct BFloat16 {
  uint16_t bits;

  FS_INLINE float to_float() const { return bit_cast<float>(uint32_t{bits} << 16); }

  // Rounds to nearest, ties to even.
  FS_INLINE static BFloat16 from_float(float value) {
#ifdef __CUDA_ARCH__
    return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
    const auto wide = bit_cast<uint32_t>(value);
    const uint32_t rounded = wide + 0x7fff + ((wide >> 16) & 1);
    return {static_cast<uint16_t>(is_nan(value) ? 0x7fc0 : rounded >> 16)};
#endif
  }
};

struct Half {
  uint16_t bits;

  FS_INLINE float to_float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t normal = (magnitude << 13) + (magnitude >= kInfinity ? 2 * kRebias : kRebias);
    const auto subnormal = bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
#endif
  }

  // Rounds to nearest, ties to even.
  FS_INLINE static Half from_float(float value) {
#ifdef __CUDA_ARCH__
    return {__half_as_ushort(__float2half_rn(value))};
#else
    const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000U;
    const uint32_t wide = bit_cast<uint32_t>(value) & 0x7fffffffU;
    const auto size = bit_cast<float>(wide);
    uint32_t magnitude = 0x7e00;
    if (size < 0x1p-14F) {
      // One unit in the last place of 0.5F is the subnormal step, so the addition does the
      // rounding.
      magnitude = bit_cast<uint32_t>(size + 0.5F) - bit_cast<uint32_t>(0.5F);
    } else if (!is_nan(size)) {
      const uint32_t rounded = (wide - kRebias + 0xfff + ((wide >> 13) & 1)) >> 13;
      magnitude = lesser(rounded, uint32_t{kInfinity});
    }
    return {static_cast<uint16_t>(sign | magnitude)};
#endif
  }

 private:
  static constexpr uint32_t kInfinity = 0x7c00;
  static constexpr uint32_t kRebias = uint32_t{127 - 15} << 23;
};

}  // namespace fastsparse
