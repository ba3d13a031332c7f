#pragma once

#include <cstdint>

#include "core/arithmetic.h"

namespace fastsparse::cpu {

inline constexpr int64_t kCacheLine = 64;

// Where a gather finds the rows of its operand.
enum class Residence : uint8_t { kL2, kL3, kMemory };

FS_INLINE Residence residence_of(int64_t bytes) {
  if (bytes <= int64_t{640} << 10) return Residence::kL2;
  return bytes <= int64_t{8} << 20 ? Residence::kL3 : Residence::kMemory;
}

// The cache into which data is fetched.
enum class Prefetch : uint8_t { kToL1, kToL2 };

// L2 tracks several times as many misses as L1 does, and only that many hide DRAM's latency.
FS_INLINE constexpr Prefetch prefetch_from(Residence residence) {
  return residence == Residence::kMemory ? Prefetch::kToL2 : Prefetch::kToL1;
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
FS_INLINE void prefetch_row(Residence residence, const void* data, int64_t offset, int64_t bytes) {
  if (residence == Residence::kMemory) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine)
      prefetch<Prefetch::kToL2>(data, plus(offset, byte));
    prefetch<Prefetch::kToL2>(data, plus(offset, bytes - 1));
  } else if (residence == Residence::kL3) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine) prefetch(data, plus(offset, byte));
    prefetch(data, plus(offset, bytes - 1));
  }
}

}  // namespace fastsparse::cpu
