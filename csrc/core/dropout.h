// Dropout by the caller's mask, or by none: an element's fate then follows from a seed and its
// number.
#pragma once

#include <cstdint>

#include "core/random.h"

namespace fastsparse {

// With neither a seed nor a mask it keeps everything. Both are in device memory.
struct Dropout {
  static constexpr int64_t kOutcomes = int64_t{1} << 32;

  const int64_t* seed = nullptr;
  int64_t dropping_outcomes = 0;
  const uint8_t* mask = nullptr;  // zero drops an element
  int64_t mask_size = 0;
  double gain = 1;

  static Dropout with_seed(double probability, const int64_t* seed) {
    return {.seed = seed,
            .dropping_outcomes = static_cast<int64_t>(probability * kOutcomes),
            .gain = gain_of(probability)};
  }

  static Dropout with_mask(double probability, const uint8_t* mask, int64_t size) {
    return {.mask = mask, .mask_size = size, .gain = gain_of(probability)};
  }

  FS_INLINE bool is_active() const { return seed != nullptr || mask != nullptr; }

  // 0 or `gain`. The element may lie outside the mask: in padding, or by a bad index.
  template <class Acc>
  FS_INLINE Acc factor(int64_t element) const {
    return static_cast<Acc>(keeps(element)) * static_cast<Acc>(gain);  // a branch would mispredict
  }

 private:
  static double gain_of(double probability) { return probability < 1 ? 1 / (1 - probability) : 0; }

  FS_INLINE bool keeps(int64_t element) const {
    if (seed != nullptr) return Random(*seed, element).below(kOutcomes) >= dropping_outcomes;
    if (element < 0 || element >= mask_size) return false;
    return mask[element] != 0;
  }
};

}  // namespace fastsparse
