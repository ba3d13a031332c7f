#pragma once

#include "core/checked.h"

namespace fastsparse::cpu {

// Whether most indices differ by `near` or more from the one `lag` positions later, judged from a
// sample. Those of a mesh or a clustered graph do not, and miss no cache however large it is.
inline bool is_scattered(const IndexArray& indices, int64_t lag, int64_t near) {
  constexpr int64_t kSamples = 64;
  if (indices.size <= lag) return false;
  int64_t jumps = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t position = (indices.size - lag) / kSamples * sample;
    const int64_t jump = plus(indices[position + lag], ~indices[position]);
    jumps += in_range(plus(jump, near), 2 * near) ? 0 : 1;
  }
  return jumps > kSamples / 2;
}

}  // namespace fastsparse::cpu
