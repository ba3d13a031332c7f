// Sums of floats as sums of integers, which do not depend on their order.
#pragma once

#include <cmath>

#include "cuda/launch.cuh"

namespace fastsparse::cuda {

// As unsigned numbers these ascend with the magnitude, up to the infinities and then NaN.
FS_DEVICE uint32_t magnitude_bits(float value) {
  return bit_cast<uint32_t>(value) & 0x7fffffffU;
}

// A format for the terms of one sum, of which there are fewer than 2^31. The largest keeps
// `precision` bits, at least 31, and the others are rounded to its last place.
class FixedPoint {
 public:
  static constexpr int precision_for(int log_terms) { return 62 - log_terms; }

  FS_DEVICE FixedPoint(uint32_t largest_magnitude, int precision)
      : largest_(largest_magnitude),
        shift_(precision + kExponentOfHalf - static_cast<int>(largest_ >> kFractionBits)) {}

  FS_DEVICE int64_t encode(float term) const {
    if (largest_ < kInfinity) return llrint(term * power_of_two(shift_));
    // Only infinities matter now. The halves of the word count those of each sign.
    if (magnitude_bits(term) != kInfinity) return 0;
    return term > 0 ? 1 : kOneNegative;
  }

  FS_DEVICE float decode(int64_t sum) const {
    if (largest_ < kInfinity) {
      return static_cast<float>(static_cast<double>(sum) * power_of_two(-shift_));
    }
    const bool has_positive = sum % kOneNegative != 0;
    const bool has_negative = sum >= kOneNegative;
    if (largest_ > kInfinity || (has_positive && has_negative)) return NAN;
    return has_positive ? INFINITY : -INFINITY;
  }

 private:
  static constexpr int kFractionBits = 23;
  static constexpr int kExponentOfHalf = 126;
  static constexpr uint32_t kInfinity = 0x7f800000U;
  static constexpr int64_t kOneNegative = int64_t{1} << 32;

  FS_DEVICE static double power_of_two(int exponent) {
    return bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52);
  }

  uint32_t largest_;
  int shift_;
};

}  // namespace fastsparse::cuda
