#pragma once

#include <cstdint>

#include "core/views.h"

namespace fastsparse::cpu {

// How many items ahead a loop over scattered positions asks for memory.
inline constexpr int64_t kPrefetchDistance = 16;

// Any position is safe: the address is computed as an integer, and a prefetch never faults.
inline void prefetch(const IndexArray& array, int64_t position) {
  const uintptr_t offset = static_cast<uintptr_t>(position) * (array.is_64_bit ? 8 : 4);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(array.data) + offset));
}

}  // namespace fastsparse::cpu
