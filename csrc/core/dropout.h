// Dropout that stores no mask: the fate of an element is a function of the seed and its number.
#pragma once

#include <cstdint>

#include "core/random.h"

namespace fastsparse {

struct Dropout {
  static constexpr int64_t kOutcomes = int64_t{1} << 32;

  const int64_t* seed = nullptr;  // in device memory; null keeps everything
  int64_t dropping_outcomes = 0;
  double gain = 1;

  static Dropout with_probability(double probability, const int64_t* seed) {
    return {seed, static_cast<int64_t>(probability * kOutcomes),
            probability < 1 ? 1 / (1 - probability) : 0};
  }

  FS_INLINE bool is_active() const { return seed != nullptr; }

  // 0 or `gain`.
  template <class Acc>
  FS_INLINE Acc factor(int64_t element) const {
    const bool is_kept = Random(*seed, element).below(kOutcomes) >= dropping_outcomes;
    return static_cast<Acc>(is_kept) * static_cast<Acc>(gain);  // a branch would be unpredictable
  }
};

}  // namespace fastsparse
