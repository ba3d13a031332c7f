// Element types, and the wider types in which they are accumulated.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/half.h"

namespace fastsparse {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
};

FS_INLINE constexpr bool is_floating(DType dtype) {
  return dtype <= DType::kBFloat16;
}

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, int64_t,
                                       std::conditional_t<kIs16BitFloat<T>, float, T>>;

template <class T>
FS_INLINE Accumulator<T> widen(T value) {
  if constexpr (kIs16BitFloat<T>) {
    return value.to_float();
  } else {
    return value;
  }
}

template <class T>
FS_INLINE T narrow(Accumulator<T> value) {
  if constexpr (kIs16BitFloat<T>) {
    return T::from_float(value);
  } else {
    return static_cast<T>(value);
  }
}

// Calls `visitor.operator()<T>()` with the type that a floating `dtype` names.
template <class Visitor>
decltype(auto) visit_floating(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat64:
      return visitor.template operator()<double>();
    case DType::kFloat16:
      return visitor.template operator()<Half>();
    case DType::kBFloat16:
      return visitor.template operator()<BFloat16>();
    default:
      return visitor.template operator()<float>();
  }
}

template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kUInt8:
      return visitor.template operator()<uint8_t>();
    case DType::kInt8:
      return visitor.template operator()<int8_t>();
    case DType::kInt16:
      return visitor.template operator()<int16_t>();
    case DType::kInt32:
      return visitor.template operator()<int32_t>();
    case DType::kInt64:
      return visitor.template operator()<int64_t>();
    default:
      return visit_floating(dtype, visitor);
  }
}

inline int64_t element_bytes(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return int64_t{sizeof(T)}; });
}

}  // namespace fastsparse
