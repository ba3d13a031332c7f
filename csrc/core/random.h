#pragma once

#include <cstdint>

#include "core/inline.h"

namespace fastsparse {

// A counter-based generator with SplitMix64's output function. A draw depends only on the seed, the
// stream and the number of draws before it, so no state outlives a call or crosses a fork.
class Random {
 public:
  Random() = default;
  FS_INLINE Random(int64_t seed, int64_t stream)
      : key_(mix(mix(static_cast<uint64_t>(seed)) + static_cast<uint64_t>(stream) * kStep)) {}

  // Uniform in [0, bound), to within bound / 2^64.
  FS_INLINE int64_t below(int64_t bound) {
    return static_cast<int64_t>((__uint128_t{next()} * static_cast<uint64_t>(bound)) >> 64);
  }

  // Uniform in (0, 1].
  FS_INLINE double fraction() { return static_cast<double>((next() >> 11) + 1) * 0x1p-53; }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static FS_INLINE uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  FS_INLINE uint64_t next() { return mix(key_ + ++counter_ * kStep); }

  uint64_t key_ = 0;
  uint64_t counter_ = 0;
};

}  // namespace fastsparse
