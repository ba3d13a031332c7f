#pragma once

#include <cstdint>

#include "core/arithmetic.h"

namespace fastsparse::cpu {

inline constexpr int64_t kCacheLine = 64;

// Data of up to this size stays in a core's own caches.
inline constexpr int64_t kPrivateCacheBytes = int64_t{640} << 10;

// The cache into which data is fetched.
enum class Prefetch : uint8_t { kNone, kToL1, kToL2 };

// How a gather fetches the rows of its operand ahead of their use. No result depends on it.
struct Prefetching {
  Prefetch level = Prefetch::kNone;
  int32_t lines_in_flight = 96;
  bool from_memory = false;

  // In rows, up to `most`.
  FS_INLINE int64_t distance(int64_t row_bytes, int64_t most) const {
    const int64_t lines = ceil_div(greater<int64_t>(row_bytes, 1), kCacheLine);
    return clamped<int64_t>(lines_in_flight / lines, 4, most);
  }
};

Prefetching prefetching_for(int64_t operand_bytes);

// data + offset, for an offset that has not been checked. The compiler is kept from looking inside,
// or it would hold one base address in a register for each cache line of a row.
template <class T>
FS_INLINE const void* unchecked_address(const T* data, int64_t offset) {
  uintptr_t address =
      reinterpret_cast<uintptr_t>(data) + static_cast<uintptr_t>(offset) * sizeof(T);
  asm("" : "+r"(address));
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A prefetch never faults, so the address need not be valid.
template <Prefetch kLevel = Prefetch::kToL1>
FS_INLINE void prefetch(const void* data, int64_t byte_offset = 0) {
  if constexpr (kLevel == Prefetch::kNone) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + byte_offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLevel == Prefetch::kToL2 ? 2 : 3);
}

// Every cache line that these bytes touch, whatever their alignment.
FS_INLINE void prefetch_row(Prefetch level, const void* data, int64_t offset, int64_t bytes) {
  if (level == Prefetch::kToL2) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine)
      prefetch<Prefetch::kToL2>(data, plus(offset, byte));
    prefetch<Prefetch::kToL2>(data, plus(offset, bytes - 1));
  } else if (level == Prefetch::kToL1) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine) prefetch(data, plus(offset, byte));
    prefetch(data, plus(offset, bytes - 1));
  }
}

}  // namespace fastsparse::cpu
