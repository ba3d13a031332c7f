#pragma once

#include <cstdint>

#include "core/arithmetic.h"

namespace fastsparse::cpu {

inline constexpr int64_t kCacheLine = 64;

// The cache into which rows are fetched ahead of a gather.
enum class Prefetch : uint8_t {
  kNone,
  kToL1,
  // L2 tracks several times as many misses as L1 does, and only that many hide DRAM's latency.
  kToL2,
};

// For random rows of an operand of this size.
FS_INLINE Prefetch prefetch_for(int64_t bytes) {
  if (bytes <= int64_t{640} << 10) return Prefetch::kNone;
  return bytes <= int64_t{6} << 20 ? Prefetch::kToL1 : Prefetch::kToL2;
}

// How many rows ahead to fetch, up to `most`.
FS_INLINE constexpr int64_t prefetch_distance(Prefetch level, int64_t row_bytes, int64_t most) {
  const int64_t lines_in_flight = level == Prefetch::kToL2 ? 256 : 48;
  return clamped<int64_t>(lines_in_flight / ceil_div(greater<int64_t>(row_bytes, 1), kCacheLine), 4,
                          most);
}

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
