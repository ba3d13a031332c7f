#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

struct Options {
  DType dtype = DType::kFloat32;
  bool is_additive = false;
  int64_t num_heads = 2;
  int64_t key_width = 4;
  int64_t value_width = 4;
  double factor = 0.25;
  double dropout = 0;
  Indices mask{};     // of entries x heads, in place of a seed
  int64_t shift = 0;  // misaligns the operands
};

// The operands, or their gradients.
struct Operands {
  Numbers q;
  Numbers k;
  Numbers v;
};

struct Reference {
  Numbers out;
  Operands gradients;
};

// The definition, and its derivative taken one step at a time. The kernels take the mean gradient
// of a row from its stored result, so `rounded_out` brings in the rounding of a 16-bit one.
Reference attend(const Pattern& pattern, const Options& options, const Operands& x,
                 const Numbers& grad, const Numbers& factors, const Numbers& rounded_out = {}) {
  const int64_t heads = options.num_heads;
  const int64_t keys = options.key_width;
  const int64_t values = options.value_width;
  Reference result{Numbers(grad.size()),
                   {Numbers(x.q.size()), Numbers(x.k.size()), Numbers(x.v.size())}};
  for (int64_t i = 0; i < pattern.num_rows() * heads; ++i) {
    struct Entry {
      int64_t j;
      double factor, slope, score, weight, of_weight;
    };
    std::vector<Entry> entries;
    double max = -HUGE_VAL;
    for (int64_t e = pattern.rowptr[i / heads]; e < pattern.rowptr[i / heads + 1]; ++e) {
      const int64_t j = pattern.col[e] * heads + i % heads;
      double logit = 0;
      for (int64_t d = 0; d < keys; ++d) {
        logit += options.is_additive ? x.q[i] + x.k[j] : x.q[i * keys + d] * x.k[j * keys + d];
      }
      const double slope = options.is_additive && logit > 0 ? 1 : options.factor;
      entries.push_back({j, factors[e * heads + i % heads], slope, logit * slope});
      max = std::max(max, logit * slope);
    }
    double sum = 0;
    for (const Entry& entry : entries) sum += std::exp(entry.score - max);
    double mean = 0;
    for (Entry& entry : entries) {
      entry.weight = std::exp(entry.score - max) / sum;
      for (int64_t d = 0; d < values; ++d) {
        const int64_t at = entry.j * values + d;
        result.out[i * values + d] += entry.weight * entry.factor * x.v[at];
        result.gradients.v[at] += entry.weight * entry.factor * grad[i * values + d];
        entry.of_weight += entry.factor * x.v[at] * grad[i * values + d];
      }
      mean += entry.weight * entry.of_weight;
    }
    for (int64_t at = i * values; at < (i + 1) * values && !rounded_out.empty(); ++at) {
      mean += grad[at] * (rounded_out[at] - result.out[at]);
    }
    for (const Entry& entry : entries) {
      const double of_logit = entry.weight * (entry.of_weight - mean) * entry.slope;
      for (int64_t d = 0; d < keys; ++d) {
        const int64_t in_q = i * keys + d;
        const int64_t in_k = entry.j * keys + d;
        result.gradients.q[in_q] += of_logit * (options.is_additive ? 1 : x.k[in_k]);
        result.gradients.k[in_k] += of_logit * (options.is_additive ? 1 : x.q[in_q]);
      }
    }
  }
  return result;
}

// Sums of both signs cancel, so errors count against the largest element.
::testing::AssertionResult is_close(const Array& actual, const Numbers& expected, DType dtype) {
  constexpr std::array kByDtype{2e-5, 1e-12, 4e-3, 3e-2};
  double scale = 1;
  for (const double number : expected) scale = std::max(scale, std::abs(number));
  const Numbers numbers = actual.numbers();
  for (int64_t i = 0; i < actual.size; ++i) {
    if (std::abs(numbers[i] - expected[i]) <= kByDtype[static_cast<int>(dtype)] * scale) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << numbers[i] << ", not " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

DType wide(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

class AttentionTest : public KernelTest {
 protected:
  Operands random_operands(const Pattern& pattern, const Options& options) {
    const int64_t keys = options.num_heads * options.key_width;
    return {random_numbers(pattern.num_rows() * keys), random_numbers(pattern.num_cols * keys),
            random_numbers(pattern.num_cols * options.num_heads * options.value_width)};
  }

  Dropout dropout_of(double probability, int64_t seed) {
    const auto* data = static_cast<const int64_t*>(
        std::memcpy(device->allocate(sizeof(seed)), &seed, sizeof(seed)));
    return Dropout::with_seed(probability, data);
  }

  Dropout dropout_of(const Options& options) {
    if (options.dropout == 0) return {};
    if (options.mask.empty()) return dropout_of(options.dropout, 7);
    const int64_t size = std::ssize(options.mask);
    auto* mask = static_cast<uint8_t*>(device->allocate(size));
    std::ranges::copy(options.mask, mask);
    return Dropout::with_mask(options.dropout, mask, size);
  }

  Numbers expected_factors(const Options& options, int64_t size) {
    if (options.dropout > 0 && options.mask.empty()) return factors_of(dropout_of(options), size);
    Numbers factors(size, 1);
    std::ranges::transform(options.mask, factors.begin(),
                           [&](int64_t byte) { return byte == 0 ? 0 : 1 / (1 - options.dropout); });
    return factors;
  }

  Numbers factors_of(const Dropout& dropout, int64_t size) {
    const Array factors = empty(DType::kFloat64, size);
    run(DropoutFactors{factors.dtype, dropout, size, factors.data});
    return factors.numbers();
  }

  DenseInput heads_of(const Numbers& numbers, DType dtype, const Options& options, int64_t width) {
    return {upload(dtype, numbers, options.shift).data, width, options.num_heads * width};
  }

  Attention forward_of(const Pattern& pattern, const Options& options, const Operands& x) {
    const DType key_dtype = options.is_additive ? wide(options.dtype) : options.dtype;
    const int64_t lines = pattern.num_rows() * options.num_heads;
    return {{options.dtype, upload(pattern), heads_of(x.q, key_dtype, options, options.key_width),
             heads_of(x.k, key_dtype, options, options.key_width),
             heads_of(x.v, options.dtype, options, options.value_width), options.num_heads,
             options.key_width, options.value_width, options.is_additive, options.factor,
             dropout_of(options)},
            empty(options.dtype, lines * options.value_width).data,
            empty(wide(options.dtype), lines * 2).data};
  }

  AttentionGradient gradient_of(const Attention& forward, const Pattern& pattern,
                                const Options& options, const Operands& x, const Numbers& grad) {
    const Indices order = stable_order(pattern.col);
    const Pattern transpose{pointers_of(pattern.col, pattern.num_cols),
                            permuted(pattern.rows(), order), pattern.num_rows()};
    const DType key_dtype = options.is_additive ? wide(options.dtype) : options.dtype;
    const int64_t width = options.value_width;
    return {forward.inputs,
            upload(transpose),
            upload(order, "order"),
            heads_of(grad, options.dtype, options, width),
            {forward.out, width, options.num_heads * width},
            forward.statistics,
            empty(key_dtype, std::ssize(x.q)).data,
            empty(key_dtype, std::ssize(x.k)).data,
            empty(options.dtype, std::ssize(x.v)).data};
  }

  void check(const Pattern& pattern, const Options& options, const Operands& x) {
    const DType dtype = options.dtype;
    SCOPED_TRACE(::testing::Message()
                 << "dtype " << static_cast<int>(dtype) << ", heads " << options.num_heads
                 << ", widths " << options.key_width << " and " << options.value_width);
    const Numbers grad =
        random_numbers(pattern.num_rows() * options.num_heads * options.value_width);
    const Attention forward = forward_of(pattern, options, x);
    const AttentionGradient backward = gradient_of(forward, pattern, options, x, grad);
    run(forward);
    run(backward);
    const int64_t num_weights = pattern.num_entries() * options.num_heads;
    const Reference expected = attend(
        pattern, options, x, grad, expected_factors(options, num_weights),
        dtype == wide(dtype) ? Numbers{} : Array{dtype, forward.out, std::ssize(grad)}.numbers());
    const auto agrees = [&](DType type, void* data, const Numbers& numbers) {
      return is_close({type, data, std::ssize(numbers)}, numbers, dtype);
    };
    const DType key_dtype = options.is_additive ? wide(dtype) : dtype;
    EXPECT_TRUE(agrees(dtype, forward.out, expected.out));
    EXPECT_TRUE(agrees(key_dtype, backward.grad_q, expected.gradients.q));
    EXPECT_TRUE(agrees(key_dtype, backward.grad_k, expected.gradients.k));
    EXPECT_TRUE(agrees(dtype, backward.grad_v, expected.gradients.v));
  }

  void check(const Pattern& pattern, const Options& options) {
    check(pattern, options, random_operands(pattern, options));
  }

  static Options additive(Options options) {
    options.is_additive = true;
    options.key_width = 1;
    return options;
  }

  Pattern small_pattern() { return random_pattern({0, 3, 1, 0, 19, 2, 0}, 11); }

  // Rows and columns around the lengths where kernels cut them.
  Pattern hub_pattern() {
    Pattern pattern = random_pattern({0, 129, 4400, 2, 256, 257, 0, 128, 1, 0}, 40);
    std::ranges::replace_if(pattern.col, [](int64_t column) { return column > 4; }, 4);
    return pattern;
  }
};

TEST_P(AttentionTest, EveryTypeAndWidth) {
  const Pattern pattern = small_pattern();
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {0, 1, 2, 3, 8, 16, 47, 264}) {
      const Options options{.dtype = dtype, .key_width = width, .value_width = width};
      check(pattern, options);
      check(pattern, additive(options));
    }
  }
}

TEST_P(AttentionTest, AnyHeadsWidthsAndAlignment) {
  indices_are_64_bit = false;
  const Pattern pattern = small_pattern();
  for (const int64_t heads : {0, 1, 3, 4, 9}) {
    check(pattern, {.num_heads = heads, .key_width = 20, .value_width = 4, .shift = 1});
    check(pattern, {.num_heads = heads, .key_width = 3, .value_width = 40, .factor = -0.5});
    check(pattern, additive({.num_heads = heads, .dropout = 0.5, .shift = 3}));
  }
}

TEST_P(AttentionTest, HubsWithDropout) {
  check(hub_pattern(), {.dtype = DType::kFloat64, .num_heads = 5, .dropout = 0.3});
  check(hub_pattern(), additive({.dtype = DType::kFloat16, .value_width = 8, .dropout = 0.3}));
  check(skewed_pattern(), {.key_width = 8, .value_width = 8});
}

TEST_P(AttentionTest, DropoutByAMask) {
  const auto check_with_mask = [&](const Pattern& pattern, Options options) {
    options.dropout = 0.5;
    options.mask = random_indices(pattern.num_entries() * options.num_heads, 3);
    check(pattern, options);
  };
  check_with_mask(small_pattern(), {.num_heads = 9});
  check_with_mask(small_pattern(), additive({.num_heads = 1}));
  check_with_mask(hub_pattern(), additive({.dtype = DType::kFloat64, .num_heads = 3}));
}

TEST_P(AttentionTest, NothingIsReadBeyondAMask) {
  EXPECT_EQ(factors_of(dropout_of({.dropout = 0.75, .mask = {1, 0, 255}}), 5),
            (Numbers{4, 0, 4, 0, 0}));
}

TEST_P(AttentionTest, EmptyPatterns) {
  for (const Pattern& pattern : {Pattern{}, Pattern{{0}, {}, 3}, Pattern{{0, 0, 0}, {}, 0}}) {
    check(pattern, {});
    check(pattern, additive({}));
  }
}

// The scale makes each score round, and one unit in its last place would overflow exp.
TEST_P(AttentionTest, HugeScoresKeepTheirWeightsInTheGradient) {
  const Pattern pattern = hub_pattern();
  const Options options{.factor = 1e15 / 3};
  const Operands x = random_operands(pattern, options);
  const Attention forward = forward_of(pattern, options, x);
  const Numbers grad = random_numbers(pattern.num_rows() * 8);
  const AttentionGradient backward = gradient_of(forward, pattern, options, x, grad);
  run(forward);
  run(backward);
  const Reference expected = attend(pattern, options, x, grad, Numbers(2 * pattern.col.size(), 1));
  const DType dtype = options.dtype;
  EXPECT_TRUE(is_close({dtype, forward.out, std::ssize(grad)}, expected.out, dtype));
  EXPECT_TRUE(is_close({dtype, backward.grad_v, std::ssize(x.v)}, expected.gradients.v, dtype));
}

TEST_P(AttentionTest, MinusInfinityMasksWholePieces) {
  Pattern pattern = random_pattern({4500}, 3);
  std::fill_n(pattern.col.begin(), 4200, 0);
  const Options options = additive({.num_heads = 1});
  Operands x = random_operands(pattern, options);
  x.k[0] = -HUGE_VAL;
  check(pattern, options, x);
}

TEST_P(AttentionTest, DropoutHasItsProbabilityAndFollowsTheSeed) {
  constexpr int64_t kSize = 20000;
  const Numbers factors = factors_of(dropout_of(0.75, 1), kSize);
  const Numbers others = factors_of(dropout_of(0.75, 2), kSize);
  EXPECT_THAT(factors, ::testing::Each(::testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::reduce(factors.begin(), factors.end()) / kSize, 1, 0.05);
  EXPECT_NEAR(std::transform_reduce(factors.begin(), factors.end(), others.begin(), 0.0) / kSize, 1,
              0.12);
  EXPECT_EQ(factors, factors_of(dropout_of(0.75, 1), kSize));
  EXPECT_EQ(factors_of(dropout_of(1, 1), 100), Numbers(100));
}

TEST_P(AttentionTest, BadPatternsAreReported) {
  const auto fault = [&](const Pattern& pattern) {
    return fault_of(forward_of(pattern, {}, random_operands(pattern, {})));
  };
  EXPECT_THAT(fault({{0, 1, 3}, {0, 2, 1}, 2}), StartsWith("col[1] is 2"));
  EXPECT_THAT(fault({{0, 1}, {0}, 0}), StartsWith("col[0] is 0"));
  EXPECT_THAT(fault({{0, 1, 2}, {0, 1, 1}, 2}), StartsWith("rowptr[2] is 2, but it must be 3"));
  Pattern hubs = hub_pattern();
  hubs.col[4400] = -1;
  EXPECT_THAT(fault(hubs), StartsWith("col[4400] is -1"));
  for (const int64_t pointer : {int64_t{-5}, int64_t{100}, int64_t{5100}, INT64_MAX}) {
    hubs = hub_pattern();
    hubs.rowptr[4] = pointer;
    EXPECT_THAT(fault(hubs), StartsWith("rowptr["));
  }
}

TEST_P(AttentionTest, BadTransposeIsReported) {
  const Pattern pattern{{0, 1, 3}, {0, 0, 1}, 2};
  const Operands x = random_operands(pattern, {});
  const Attention forward = forward_of(pattern, {}, x);
  run(forward);
  AttentionGradient backward = gradient_of(forward, pattern, {}, x, random_numbers(16));
  backward.transpose.col = upload({0, 1, 2}, "row");
  EXPECT_THAT(fault_of(backward), StartsWith("row[2] is 2"));
}

FS_KERNEL_SUITE(AttentionTest);

}  // namespace
}  // namespace fastsparse::test
