// Runs of elements that one lane moves with a single instruction.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "core/views.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {

inline constexpr int kWidestLoad = 16;  // bytes

template <class T>
inline constexpr int kFullPack = kWidestLoad / sizeof(T);

// The widest access, in bytes, that divides each of some addresses and byte counts.
template <class... Values>
constexpr int widest_access(Values... values) {
  const auto bits = (static_cast<uint64_t>(values) | ... | uint64_t{kWidestLoad});
  return static_cast<int>(bits & (~bits + 1));
}

inline uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// The widest access, in bytes, that tiles every row of `rows`.
template <class Pointer>
int widest_row_access(const StridedRows<Pointer>& rows, int64_t width, int64_t element_bytes) {
  return widest_access(address_of(rows.data), rows.slice_stride * element_bytes,
                       rows.row_stride * element_bytes, width * element_bytes);
}

template <int kBytes>
using Word = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// Calls `visitor.operator()<Word>()` with the type of that size.
template <class Visitor>
void visit_word(int64_t bytes, Visitor&& visitor) {
  switch (bytes) {
    case 16:
      return visitor.template operator()<Word<16>>();
    case 8:
      return visitor.template operator()<Word<8>>();
    case 4:
      return visitor.template operator()<Word<4>>();
    case 2:
      return visitor.template operator()<Word<2>>();
    default:
      return visitor.template operator()<Word<1>>();
  }
}

template <class T, int kSize>
struct alignas(widest_access(sizeof(T) * kSize)) Pack {
  T element[kSize];

  FS_DEVICE T& operator[](int index) { return element[index]; }
  FS_DEVICE const T& operator[](int index) const { return element[index]; }
};

// For memory that the running kernel does not write. `source` is aligned like the pack.
template <int kSize, class T>
FS_DEVICE Pack<T, kSize> load_pack(const T* source) {
  return bit_cast<Pack<T, kSize>>(__ldg(reinterpret_cast<const Word<sizeof(T) * kSize>*>(source)));
}

// Streaming accesses are first to leave L2, which keeps it for the rows that are gathered.
template <class T>
FS_DEVICE T load_streaming(const T* source) {
  return bit_cast<T>(__ldcs(reinterpret_cast<const Word<sizeof(T)>*>(source)));
}

FS_DEVICE int64_t load_streaming(const IndexArray& array, int64_t position) {
  return array.is_64_bit ? __ldcs(static_cast<const int64_t*>(array.data) + position)
                         : __ldcs(static_cast<const int32_t*>(array.data) + position);
}

template <class T, int kSize>
FS_DEVICE void store_streaming(T* target, const Pack<T, kSize>& pack) {
  constexpr int kBytes = alignof(Pack<T, kSize>);
  constexpr int kWords = sizeof(pack) / kBytes;
  const auto words = bit_cast<Pack<Word<kBytes>, kWords>>(pack);
#pragma unroll
  for (int i = 0; i < kWords; ++i) __stcs(reinterpret_cast<Word<kBytes>*>(target) + i, words[i]);
}

// As many zeros as a warp reads at once: something harmless to load in place of a missing row.
template <class T>
FS_DEVICE const T* zero_tile() {
  static const uint4 kZeros[kWarpSize] = {};
  return reinterpret_cast<const T*>(kZeros);
}

// What a result that met a fault holds: NaN, or 0 in an integer.
template <class T>
FS_DEVICE T faulty_value() {
  if constexpr (std::is_integral_v<T>) {
    return 0;
  } else {
    return narrow<T>(NAN);
  }
}

}  // namespace fastsparse::cuda
