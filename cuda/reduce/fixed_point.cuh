// Sums of floats as sums of integers, which do not depend on their order.
#pragma once

#include <cmath>
#include <type_traits>

#include "cuda/launch.cuh"

namespace fastsparse::cuda {

// As unsigned numbers these ascend with the magnitude, up to the infinities and then NaN.
FS_DEVICE uint32_t magnitude_bits(float value) {
  return bit_cast<uint32_t>(value) & 0x7fffffffU;
}

// The upper half. Its last bit stands for the lower half too, which may be all that marks a NaN.
FS_DEVICE uint32_t magnitude_bits(double value) {
  const auto bits = bit_cast<uint64_t>(value);
  const uint32_t has_lower_half = static_cast<uint32_t>(bits) != 0 ? 1 : 0;
  return (static_cast<uint32_t>(bits >> 32) & 0x7fffffffU) | has_lower_half;
}

// A format for the terms of one sum, of which there are at most 2^log_terms <= 2^31. The largest
// keeps 62 - log_terms bits in each word, and the others are rounded to its last place.
template <class Acc>
class FixedPoint {
  static constexpr bool kIsDouble = std::is_same_v<Acc, double>;

 public:
  static constexpr int kWords = kIsDouble ? 2 : 1;
  using Total = double;

  // Each word is summed by itself, without a carry.
  struct Words {
    uint64_t word[kWords];
  };

  FS_DEVICE FixedPoint(uint32_t largest_magnitude, int log_terms)
      : largest_(largest_magnitude),
        precision_(62 - log_terms),
        shift_(precision_ + kExponentOfHalf - static_cast<int>(largest_ >> kFractionBits)) {}

  FS_DEVICE Words encode(Acc term) const {
    if (largest_ >= kInfinity) {
      // Only infinities matter now. The halves of the first word count those of each sign.
      if (magnitude_bits(term) != kInfinity) return {};
      return {{term > 0 ? 1 : kOneNegative}};
    }
    const double scaled = shifted(term, shift_);
    if constexpr (kIsDouble) {
      return {{rounded(scaled), rounded((scaled - rint(scaled)) * power_of_two(precision_))}};
    } else {
      return {{rounded(scaled)}};
    }
  }

  FS_DEVICE Total decode(const Words& sum) const {
    if (largest_ >= kInfinity) {
      const bool has_positive = sum.word[0] % kOneNegative != 0;
      const bool has_negative = sum.word[0] >= kOneNegative;
      if (largest_ > kInfinity || (has_positive && has_negative)) return NAN;
      return has_positive ? INFINITY : -INFINITY;
    }
    double scaled = as_signed(sum.word[0]);
    if constexpr (kIsDouble) scaled += as_signed(sum.word[1]) * power_of_two(-precision_);
    return shifted(scaled, -shift_);
  }

 private:
  static constexpr int kFractionBits = kIsDouble ? 20 : 23;  // of `magnitude_bits`
  static constexpr int kExponentOfHalf = kIsDouble ? 1022 : 126;
  static constexpr uint32_t kInfinity = kIsDouble ? 0x7ff00000U : 0x7f800000U;
  static constexpr uint64_t kOneNegative = uint64_t{1} << 32;

  FS_DEVICE static uint64_t rounded(double value) { return static_cast<uint64_t>(llrint(value)); }

  FS_DEVICE static double as_signed(uint64_t word) {
    return static_cast<double>(static_cast<int64_t>(word));
  }

  FS_DEVICE static double power_of_two(int exponent) {
    return bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52);
  }

  // The shift of a tiny double is past the exponents that one factor can have.
  FS_DEVICE static double shifted(double value, int shift) {
    if constexpr (kIsDouble) {
      return value * power_of_two(shift / 2) * power_of_two(shift - shift / 2);
    } else {
      return value * power_of_two(shift);
    }
  }

  uint32_t largest_;
  int precision_;
  int shift_;
};

// Integers are their own format, whatever their magnitude.
template <>
class FixedPoint<int64_t> {
 public:
  static constexpr int kWords = 1;
  using Total = int64_t;

  struct Words {
    uint64_t word[kWords];
  };

  FS_DEVICE static Words encode(int64_t term) { return {{static_cast<uint64_t>(term)}}; }
  FS_DEVICE static Total decode(const Words& sum) { return static_cast<int64_t>(sum.word[0]); }
};

// The format of the sum whose largest magnitude is `magnitudes[place]`. Integers have no such
// table.
template <class Acc>
FS_DEVICE FixedPoint<Acc> format_at(const uint32_t* magnitudes, int64_t place, int log_terms) {
  if constexpr (std::is_integral_v<Acc>) {
    return {};
  } else {
    return {magnitudes[place], log_terms};
  }
}

}  // namespace fastsparse::cuda
