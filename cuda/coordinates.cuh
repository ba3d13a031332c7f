// From a flat 64-bit index to coordinates, without the hundred instructions of a 64-bit division.
#pragma once

#include <bit>
#include <cstdint>

#include "cuda/launch.cuh"

namespace fastsparse::cuda {

// The least n with 2^n >= value.
inline int ceil_log2(int64_t value) {
  return value <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)));
}

inline int floor_log2(int64_t value) {
  return ceil_log2(value + 1) - (value > 0 ? 1 : 0);
}

struct Division {
  int64_t quotient;
  int64_t remainder;
};

// Divides any non-negative int64 by multiplying with a rounded-up reciprocal.
class Divisor {
 public:
  // Zero counts as one: an empty axis leaves no index to divide.
  explicit Divisor(int64_t divisor = 1)
      : divisor_(greater<int64_t>(divisor, 1)), shift_(ceil_log2(divisor_)) {
    const __uint128_t excess = (uint64_t{1} << shift_) - divisor_;
    multiplier_ = static_cast<uint64_t>((excess << 64) / divisor_) + 1;
  }

  FS_DEVICE Division divide(int64_t dividend) const {
    if (dividend < divisor_) return {0, dividend};  // the usual case for slices and tiles
    const auto bits = static_cast<uint64_t>(dividend);
    const auto quotient = static_cast<int64_t>((__umul64hi(bits, multiplier_) + bits) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int64_t divisor_;
  int shift_;
  uint64_t multiplier_;
};

struct Coordinates {
  int64_t slice;
  int64_t row;
  int64_t column;
};

// A (slices, rows, columns) box with one thread per element, in row-major order.
class Box {
 public:
  Box(int64_t slices, int64_t rows, int64_t columns)
      : size_(slices * rows * columns), rows_(rows), columns_(columns) {}

  Threads threads() const { return {size_}; }

  FS_DEVICE bool contains(int64_t index) const { return index < size_; }

  FS_DEVICE Coordinates coordinates(int64_t index) const {
    const auto [flat_row, column] = columns_.divide(index);
    const auto [slice, row] = rows_.divide(flat_row);
    return {slice, row, column};
  }

 private:
  int64_t size_;
  Divisor rows_;
  Divisor columns_;
};

}  // namespace fastsparse::cuda
