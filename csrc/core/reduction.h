// The reductions, and the families that kernels treat alike.
#pragma once

#include <cstdint>

#include "core/inline.h"

namespace fastsparse {

enum class Reduction : uint8_t {
  kSum,
  kMean,       // integers truncate
  kFloorMean,  // integers floor
  kProduct,
  kMin,
  kMax,
  kSoftmaxStats,
  kStd,
  kBiasedStd,
};

FS_INLINE bool is_mean(Reduction reduction) {
  return reduction == Reduction::kMean || reduction == Reduction::kFloorMean;
}

FS_INLINE bool is_sum_or_mean(Reduction reduction) {
  return reduction == Reduction::kSum || is_mean(reduction);
}

FS_INLINE bool is_extremum(Reduction reduction) {
  return reduction == Reduction::kMin || reduction == Reduction::kMax;
}

FS_INLINE bool is_deviation(Reduction reduction) {
  return reduction == Reduction::kStd || reduction == Reduction::kBiasedStd;
}

FS_INLINE bool divides_by_count(Reduction reduction) {
  return is_mean(reduction) || is_deviation(reduction);
}

FS_INLINE bool needs_floating_type(Reduction reduction) {
  return reduction == Reduction::kSoftmaxStats || is_deviation(reduction);
}

}  // namespace fastsparse
