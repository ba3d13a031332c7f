#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/inline.h"

namespace fastsparse {

// By value and callable on a GPU, unlike std::min and std::max.
template <class T>
FS_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FS_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
FS_INLINE constexpr T clamped(T value, T lowest, T highest) {
  return lesser(greater(value, lowest), highest);
}

template <class T>
FS_INLINE constexpr T median(T a, T b, T c) {
  return clamped(c, lesser(a, b), greater(a, b));
}

FS_INLINE constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

// 0 <= index < bound, in one comparison.
FS_INLINE constexpr bool in_range(int64_t index, int64_t bound) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(bound);
}

// Integer data wraps on overflow, as it does in torch.
template <class T>
FS_INLINE T plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class T>
FS_INLINE T times(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else {
    return a * b;
  }
}

template <class T>
FS_INLINE bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

// Constants, since a GPU cannot call the functions of std::numeric_limits.
template <class Real>
inline constexpr Real kLargest = std::numeric_limits<Real>::max();

template <class Real>
inline constexpr Real kInfinite = std::numeric_limits<Real>::infinity();

template <class Real>
FS_INLINE bool is_finite(Real value) {
  return value - value == 0;  // NOLINT(misc-redundant-expression)
}

// Without a branch, so that it vectorises.
template <class Real>
FS_INLINE bool all_finite(const Real* values, int64_t count) {
  int found = 0;
  for (int64_t i = 0; i < count; ++i) found |= is_finite(values[i]) ? 0 : 1;
  return found == 0;
}

template <class To, class From>
FS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

// `condition ? a : b`, for a condition that no branch predictor could guess.
template <class T>
FS_INLINE T pick(bool condition, T a, T b) {
#ifdef __CUDA_ARCH__
  return condition ? a : b;
#else
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const Bits mask = Bits{0} - condition;
  return bit_cast<T>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask));
#endif
}

}  // namespace fastsparse
