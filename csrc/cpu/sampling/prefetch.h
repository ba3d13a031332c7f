#pragma once

#include "core/views.h"
#include "cpu/prefetch.h"

namespace fastsparse::cpu {

// How many items ahead a loop over scattered positions asks for memory.
inline constexpr int64_t kPrefetchDistance = 16;

// Any position is safe.
inline void prefetch(const IndexArray& array, int64_t position) {
  prefetch(array.data, times<int64_t>(position, array.is_64_bit ? 8 : 4));
}

}  // namespace fastsparse::cpu
