#include "core/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace fastsparse {
namespace {

// The value of a non-negative finite pattern, from the definition of the format.
double value_of(uint32_t bits, int fraction_bits, int bias) {
  const auto exponent = static_cast<int>(bits >> fraction_bits);
  const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

template <class T>
void check_every_value(int fraction_bits, int bias, uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const double value = value_of(bits, fraction_bits, bias);
    ASSERT_EQ(T{bits}.to_float(), value);
    ASSERT_EQ(T::from_float(static_cast<float>(-value)).bits, bits | 0x8000);
    const auto midpoint = static_cast<float>((value + value_of(bits + 1, fraction_bits, bias)) / 2);
    ASSERT_EQ(T::from_float(std::nextafter(midpoint, 0.0F)).bits, bits);
    ASSERT_EQ(T::from_float(midpoint).bits, bits + bits % 2);
    ASSERT_EQ(T::from_float(std::nextafter(midpoint, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(T::from_float(INFINITY).to_float(), INFINITY);
  EXPECT_TRUE(std::isnan(T::from_float(NAN).to_float()));
}

TEST(HalfTest, Float16ConvertsAndRoundsEveryValue) {
  check_every_value<Half>(10, 15, 0x7c00);
}

TEST(HalfTest, BFloat16ConvertsAndRoundsEveryValue) {
  check_every_value<BFloat16>(7, 127, 0x7f80);
}

}  // namespace
}  // namespace fastsparse
