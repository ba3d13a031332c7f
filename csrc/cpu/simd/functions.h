// The functions of message programs, on whole registers. Those of float32 are within 4 units in the
// last place, and no lane depends on another. The polynomials are minimax fits.
#pragma once

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

template <class T>
struct Lanewise {
  using P = Pack<T, kFullPack<T>>;
  using Values = typename P::Values;
  using Integers = typename P::Integers;

  FS_INLINE static Integers sign_of(Values x) { return Integers(x) & Integers(P::all(-T{0})); }
  FS_INLINE static Values abs(Values x) { return Values(Integers(x) ^ sign_of(x)); }
  FS_INLINE static Values with_sign(Values size, Values x) {
    return Values(Integers(size) | sign_of(x));
  }

  FS_INLINE static Values floor(Values x) {
    const Values whole = P::all(sizeof(T) == 8 ? 0x1p52 : 0x1p23);  // no fraction is left from here
    const Values nearest = with_sign((abs(x) + whole) - whole, x);
    return abs(x) < whole ? (nearest > x ? nearest - 1 : nearest) : x;
  }

  FS_INLINE static Values sqrt(Values x) {
    FS_UNROLL
    for (int lane = 0; lane < P::kLanes; ++lane) {
      if constexpr (sizeof(T) == 8) {
        x[lane] = __builtin_sqrt(x[lane]);
      } else {
        x[lane] = __builtin_sqrtf(x[lane]);
      }
    }
    return x;
  }

  template <class Function>
  FS_INLINE static Values by_lane(Values x, Function function) {
    for (int lane = 0; lane < P::kLanes; ++lane) x[lane] = function(x[lane]);
    return x;
  }

  FS_INLINE static Values pow(Values x, Values y) {
    for (int lane = 0; lane < P::kLanes; ++lane) {
      if constexpr (sizeof(T) == 8) {
        x[lane] = __builtin_pow(x[lane], y[lane]);
      } else {
        x[lane] = __builtin_powf(x[lane], y[lane]);
      }
    }
    return x;
  }
};

// NaN if either is: the selection keeps one in `b`, and a mask of all ones is one. Any pack will
// do.
template <class Values>
FS_INLINE Values minimum(Values a, Values b) {
  using Mask = decltype(a < b);
  return Values(Mask(a < b ? a : b) | (a != a));  // NOLINT(misc-redundant-expression)
}

template <class Values>
FS_INLINE Values maximum(Values a, Values b) {
  using Mask = decltype(a < b);
  return Values(Mask(a > b ? a : b) | (a != a));  // NOLINT(misc-redundant-expression)
}

template <class T>
struct Functions;

template <>
struct Functions<double> : Lanewise<double> {
  // clang-format off
  static Values exp(Values x) { return by_lane(x, [](double a) { return __builtin_exp(a); }); }
  static Values expm1(Values x) { return by_lane(x, [](double a) { return __builtin_expm1(a); }); }
  static Values log(Values x) { return by_lane(x, [](double a) { return __builtin_log(a); }); }
  static Values log1p(Values x) { return by_lane(x, [](double a) { return __builtin_log1p(a); }); }
  static Values sin(Values x) { return by_lane(x, [](double a) { return __builtin_sin(a); }); }
  static Values cos(Values x) { return by_lane(x, [](double a) { return __builtin_cos(a); }); }
  static Values tanh(Values x) { return by_lane(x, [](double a) { return __builtin_tanh(a); }); }
  static Values erf(Values x) { return by_lane(x, [](double a) { return __builtin_erf(a); }); }
  // clang-format on
  static Values sigmoid(Values x) { return 1 / (1 + exp(-x)); }
};

template <>
struct Functions<float> : Lanewise<float> {
  FS_INLINE static Values exp(Values x) {
    const auto [exponent, r] = reduced(within(x, -104, 89));
    // In two factors, so that the result may be subnormal or infinite.
    const auto twice = Words(exponent) - (bit_cast<uint32_t>(kRounder) - 127);
    return exp_near_zero(r) * Values(twice >> 1 << 23) * Values((twice - (twice >> 1)) << 23);
  }

  FS_INLINE static Values expm1(Values x) {
    const auto [exponent, r] = reduced(within(x, -20, 89));
    const Values rest =
        polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836654101F, 0.0013882526F);
    const Values half = Values((Words(exponent) - 1) << 23);  // the whole power could overflow
    const Values result = 2 * P::multiply_add(half, P::multiply_add(r * r, rest, r), half - 0.5F);
    return abs(x) < 0x1p-25F ? x : result;
  }

  // A result below 2^-127 is 0.
  FS_INLINE static Values sigmoid(Values x) {
    const auto [exponent, r] = reduced(within(-x, -87, 89));
    return 1 / P::multiply_add(exp_near_zero(r), Values(Words(exponent) << 23), P::all(1));
  }

  FS_INLINE static Values tanh(Values x) {
    const Values grown = expm1(within(2 * abs(x), 0, 20));
    return with_sign(grown / (grown + 2), x);
  }

  FS_INLINE static Values log(Values x) {
    const Integers is_subnormal = x < 0x1p-126F;
    // x is 2^n (1 + f) with 1 + f in [sqrt(1/2), sqrt(2)), and log(1 + f) is 2 atanh(s).
    constexpr int32_t kRootOfHalf = 0x3f3504f3;
    const auto bits = Integers(Words(is_subnormal ? x * 0x1p23F : x) - kRootOfHalf);
    const Values n = __builtin_convertvector((bits >> 23) - (is_subnormal & 23), Values);
    const Values f = Values((bits & 0x7fffff) + kRootOfHalf) - 1;
    const Values s = f / (f + 2);
    const Values rest = s * s * polynomial(s * s, 2 / 3.F, 2 / 5.F, 2 / 7.F, 2 / 9.F);
    const Values small = P::multiply_add(n, P::all(kLn2Low), P::multiply_add(s, rest - f, f));
    const Values result = P::multiply_add(n, P::all(kLn2High), small);
    const Values at_most_zero = x == 0 ? P::all(-kInfinite<float>) : P::all(__builtin_nanf(""));
    return x > 0 ? (x < kInfinite<float> ? result : x) : at_most_zero;
  }

  FS_INLINE static Values log1p(Values x) {
    const Values sum = 1 + x;
    const Values lost = (x - (sum - 1)) / sum;  // by rounding the sum, and NaN at -1 and infinity
    return sum == 1 ? x : log(sum) + (abs(lost) < 1 ? lost : Values{});
  }

  FS_INLINE static Values sin(Values x) { return sine<false>(x); }
  // The polynomial just misses 1.
  FS_INLINE static Values cos(Values x) { return abs(x) < 0x1p-12F ? P::all(1) : sine<true>(x); }

  FS_INLINE static Values erf(Values x) {
    const Values size = within(abs(x), 0, 4);
    const Values rest = polynomial(size * size, 0.128379166F, -0.37612626F, 0.112835854F,
                                   -0.026853811F, 0.00518832589F, -0.000801017683F, 7.85380253e-5F);
    const auto [exponent, r] =
        reduced(polynomial(size - 1, -1.84960556F, -2.6389668F, -0.84311831F, -0.0415006988F,
                           0.00989090465F, -0.00182617153F, 0.000185575977F));
    const Values complement = exp_near_zero(r) * Values(Words(exponent) << 23);
    return with_sign(size >= 1 ? 1 - complement : P::multiply_add(size, rest, size), x);
  }

 private:
  using Words = Vector<uint32_t, P::kLanes>;

  // Adding this rounds to an integer, which it leaves in the low bits.
  static constexpr float kRounder = 0x1.8p23;
  // ln 2 in two parts, the first so short that its product with an exponent is exact.
  static constexpr float kLn2High = 0.693359375;
  static constexpr float kLn2Low = -2.12194440e-4;

  // x is n ln 2 + r, and the low bits of `exponent` are the exponent field of 2^n.
  struct Reduced {
    Values exponent;
    Values r;
  };

  FS_INLINE static Reduced reduced(Values x) {
    const Values exponent = P::multiply_add(x, P::all(1.44269504F), P::all(kRounder + 127));
    const Values n = exponent - (kRounder + 127);
    return {exponent,
            P::multiply_add(n, P::all(-kLn2Low), P::multiply_add(n, P::all(-kLn2High), x))};
  }

  // Keeps NaN.
  FS_INLINE static Values within(Values x, float lowest, float highest) {
    Values low = P::all(lowest);
    Values high = P::all(highest);
#ifdef __x86_64__
    asm("" : "+v"(low), "+v"(high));  // GCC uses no maxps or minps on a constant
#endif
    x = low > x ? low : x;
    return high < x ? high : x;
  }

  // From the constant term up.
  template <class... Rest>
  FS_INLINE static Values polynomial(Values x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return P::all(first);
    } else {
      return P::multiply_add(polynomial(x, rest...), x, P::all(first));
    }
  }

  FS_INLINE static Values exp_near_zero(Values r) {
    return polynomial(r, 1.F, 1.F, 0.499992311F, 0.166671157F, 0.0418902971F, 0.0083125215F);
  }

  // x is n pi + r for a sine, and (n - 1/2) pi + r for a cosine. Subtracting in float64 leaves r
  // all its digits.
  template <bool kIsCosine>
  FS_INLINE static Values sine(Values x) {
    using Doubles = Vector<double, P::kLanes>;
    constexpr float kFarthest = 0x1p19;
    constexpr double kPiHigh = 0x1.921fb544p1;
    constexpr double kPiLow = 0x1.0b4611a626331p-33;
    constexpr float kPhase = kIsCosine ? 0.5 : 0;
    const Values rounded = P::multiply_add(x, P::all(0.318309886F), P::all(kPhase)) + kRounder;
    const auto n = __builtin_convertvector((rounded - kRounder) - kPhase, Doubles);
    const Values r = __builtin_convertvector(
        (__builtin_convertvector(x, Doubles) - n * kPiHigh) - n * kPiLow, Values);
    const Values rest =
        polynomial(r * r, -0.166666538F, 0.00833289977F, -0.000197976871F, 2.58017553e-6F);
    const Values size = within(abs(P::multiply_add(r * (r * r), rest, r)), 0, 1);
    auto result = Values(Words(with_sign(size, r)) ^ (Words(rounded) << 31));
    const Values far = abs(x) > kFarthest ? P::all(1) : Values{};
    if (sum_of_lanes<float, P::kLanes>(far) != 0) [[unlikely]] {
      for (int lane = 0; lane < P::kLanes; ++lane) {
        if (far[lane] == 0) continue;
        result[lane] = kIsCosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
      }
    }
    return result;
  }
};

}  // namespace fastsparse::cpu::FS_ISA
