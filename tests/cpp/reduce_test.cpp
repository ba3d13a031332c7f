#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

constexpr std::array kAnyTypeReductions{Reduction::kSum,       Reduction::kMean,
                                        Reduction::kFloorMean, Reduction::kProduct,
                                        Reduction::kMin,       Reduction::kMax};
constexpr std::array kFloatingReductions{Reduction::kSoftmaxStats, Reduction::kStd,
                                         Reduction::kBiasedStd};

struct Case {
  Reduction reduction = Reduction::kSum;
  DType dtype = DType::kFloat32;
  int64_t width = 1;
  int64_t num_slices = 1;
  bool heads = false;
  bool weighted = true;
  bool reordered = false;  // weights go through an index
  int64_t shift = 0;
  Numbers x;  // random if empty
  bool wants_tags = true;
};

class ReduceTest : public KernelTest {
 protected:
  void check_spmm(const Pattern& pattern, Case c) {
    const int64_t num_entries = pattern.num_entries();
    const int64_t per_entry = c.heads ? c.num_slices : 1;
    const Numbers weights =
        c.weighted ? numbers_for(c, num_entries * per_entry) : Numbers(num_entries * per_entry, 1);
    const Indices order = stable_order(c.reordered ? pattern.col : Indices(num_entries));
    GatherReduce problem{.dtype = c.dtype,
                         .csr = upload(pattern),
                         .x = upload_x(c, pattern.num_cols),
                         .num_slices = c.num_slices,
                         .width = c.width,
                         .output = output_for(c, pattern.num_rows(), num_entries)};
    if (c.weighted) problem.weights = {upload(c.dtype, weights).data, per_entry, c.heads ? 1 : 0};
    if (c.reordered) problem.weights.index = upload(order, "order");
    run(problem);
    expect_results(c, pattern, problem.output, stable_order(Indices(num_entries)),
                   [&](int64_t slice, int64_t entry, int64_t k) {
                     return weights[order[entry] * per_entry + (c.heads ? slice : 0)] *
                            c.x[problem.x.offset(slice, pattern.col[entry]) + k];
                   });
  }

  void check_scatter(const Indices& index, int64_t num_groups, Case c) {
    const int64_t length = std::ssize(index);
    const Scatter problem{
        c.dtype, upload(index, "index"),           num_groups, upload_x(c, length), c.num_slices,
        c.width, output_for(c, num_groups, length)};
    run(problem);
    const Pattern groups{pointers_of(index, num_groups), stable_order(index), length};
    expect_results(c, groups, problem.output, groups.col,
                   [&](int64_t slice, int64_t entry, int64_t k) {
                     return c.x[problem.x.offset(slice, groups.col[entry]) + k];
                   });
  }

  GatherReduce sum_over(const Csr& csr) {
    Case c{.width = 5};
    return {.csr = csr,
            .x = upload_x(c, csr.num_cols),
            .width = 5,
            .output = output_for(c, csr.num_rows, 0)};
  }

  Pattern short_rows() { return random_pattern({0, 3, 1, 0, 40, 2, 7, 0}, 11); }

 private:
  Numbers numbers_for(const Case& c, int64_t size) {
    const int64_t lowest = c.dtype == DType::kUInt8 ? 0 : -3;
    if (c.reduction != Reduction::kProduct) return random_numbers(size, lowest, 3);
    Numbers signs = random_numbers(size, lowest == 0 ? 1 : 0, 1);
    std::ranges::replace(signs, 0.0, -1.0);
    if (size > 1) signs[1] = 2;
    return signs;
  }

  template <class Pointer>
  static StridedRows<Pointer> strided(const Case& c, Pointer data, int64_t num_rows) {
    if (c.heads) return {data, c.width, c.num_slices * c.width};
    return {data, num_rows * c.width, c.width};
  }

  DenseInput upload_x(Case& c, int64_t num_rows) {
    if (c.x.empty()) c.x = numbers_for(c, c.num_slices * num_rows * c.width);
    return strided<const void*>(c, upload(c.dtype, c.x, c.shift).data, num_rows);
  }

  static DType aux_type(const Case& c) {
    if (c.reduction != Reduction::kSoftmaxStats) return DType::kInt64;
    return c.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  }

  static bool has_aux(const Case& c) {
    return c.wants_tags && (is_extremum(c.reduction) || c.reduction == Reduction::kSoftmaxStats);
  }

  ReduceOutput output_for(const Case& c, int64_t num_rows, int64_t empty_tag) {
    const int64_t size = c.num_slices * num_rows * c.width;
    return {c.reduction, strided(c, empty(c.dtype, size).data, num_rows),
            has_aux(c) ? empty(aux_type(c), size).data : nullptr, empty_tag};
  }

  static void expect_results(const Case& c, const Pattern& pattern, const ReduceOutput& output,
                             const Indices& tags,
                             const std::function<double(int64_t, int64_t, int64_t)>& term) {
    const int64_t size = c.num_slices * pattern.num_rows() * c.width;
    Numbers values(size);
    Numbers aux(size);
    Numbers list;
    for (int64_t i = 0; i < size; ++i) {
      const int64_t k = i % c.width;
      const int64_t row = i / c.width % pattern.num_rows();
      const int64_t slice = i / c.width / pattern.num_rows();
      list.clear();
      for (int64_t e = pattern.rowptr[row]; e < pattern.rowptr[row + 1]; ++e) {
        list.push_back(term(slice, e, k));
      }
      const Reduced reduced = reduce_list(list, c.reduction, !is_floating(c.dtype));
      const int64_t tag =
          reduced.arg < 0 ? output.empty_tag : tags[pattern.rowptr[row] + reduced.arg];
      const int64_t offset = output.values.offset(slice, row) + k;
      values[offset] = reduced.value;
      aux[offset] = aux_type(c) == DType::kInt64 ? static_cast<double>(tag) : reduced.sum_of_exp;
    }
    SCOPED_TRACE(::testing::Message() << "reduction " << static_cast<int>(c.reduction) << ", dtype "
                                      << static_cast<int>(c.dtype) << ", width " << c.width);
    const bool is_exact = !divides_by_count(c.reduction);
    EXPECT_TRUE(matches({c.dtype, output.values.data, size}, values, is_exact ? 0 : 1));
    // Thousands of rounded terms go into a hub's sum of exponentials.
    EXPECT_TRUE(!has_aux(c) ? ::testing::AssertionSuccess()
                            : matches({aux_type(c), output.aux, size}, aux, 5));
  }
};

TEST_P(ReduceTest, EveryWidth) {
  const Pattern pattern = short_rows();
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {1,  2,  3,  4,  7,  8,   9,   15,  16,  17,  33,  47,
                                64, 70, 80, 85, 96, 100, 112, 113, 129, 256, 260, 300}) {
      for (const Reduction reduction :
           {Reduction::kSum, Reduction::kMax, Reduction::kSoftmaxStats}) {
        check_spmm(pattern, {.reduction = reduction, .dtype = dtype, .width = width});
      }
    }
  }
}

TEST_P(ReduceTest, EveryReductionOfEveryType) {
  const Pattern pattern = short_rows();
  for (const Reduction reduction : kAnyTypeReductions) {
    for (const DType dtype : kIntegerTypes) check_spmm(pattern, {reduction, dtype, 5});
    for (const DType dtype : kFloatingTypes) check_spmm(pattern, {reduction, dtype, 20});
  }
  for (const Reduction reduction : kFloatingReductions) {
    for (const DType dtype : kFloatingTypes) check_spmm(pattern, {reduction, dtype, 20});
  }
}

TEST_P(ReduceTest, NarrowSumsOfEveryLength) {
  Indices lengths(40);
  std::iota(lengths.begin(), lengths.end(), 0);
  lengths.push_back(1100);
  const Pattern pattern = random_pattern(lengths, 50);
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {1, 2}) {
      check_spmm(pattern, {Reduction::kMean, dtype, width});
      check_spmm(pattern, {.dtype = dtype, .width = width, .num_slices = 3, .heads = true});
      check_scatter(pattern.rows(), pattern.num_rows(), {Reduction::kSum, dtype, width, 2});
    }
    indices_are_64_bit = !indices_are_64_bit;
  }
}

TEST_P(ReduceTest, HubRows) {
  const Pattern pattern = skewed_pattern();
  for (const Reduction reduction : kAnyTypeReductions)
    check_spmm(pattern, {reduction, DType::kFloat32, 19});
  for (const Reduction reduction : kFloatingReductions)
    check_spmm(pattern, {reduction, DType::kFloat32, 3});
  indices_are_64_bit = false;
  check_spmm(pattern, {.dtype = DType::kBFloat16, .width = 32, .reordered = true});
  check_spmm(pattern, {.reduction = Reduction::kMin, .dtype = DType::kInt32, .width = 2});
  check_spmm(pattern, {.width = 1, .weighted = false});
  check_spmm(pattern, {.width = 2, .reordered = true});
}

TEST_P(ReduceTest, ExtremaWithoutTheirTags) {
  for (const Pattern& pattern : {short_rows(), skewed_pattern()}) {
    for (const int64_t width : {3, 16}) {
      check_spmm(pattern, {.reduction = Reduction::kMax, .width = width, .wants_tags = false});
    }
    check_spmm(pattern,
               {.reduction = Reduction::kMin, .dtype = DType::kInt32, .wants_tags = false});
  }
}

TEST_P(ReduceTest, BatchesAndHeads) {
  for (const Pattern& pattern : {short_rows(), skewed_pattern()}) {
    for (const bool heads : {false, true}) {
      check_spmm(pattern, {.width = 8, .num_slices = 3, .heads = heads, .reordered = heads});
      check_spmm(pattern, {Reduction::kMax, DType::kFloat16, 3, 2, heads});
    }
  }
}

TEST_P(ReduceTest, OutputLargeEnoughToStream) {
  Indices lengths = random_indices(20, 4);
  lengths.resize(2100);
  lengths.back() = 2;
  check_spmm(random_pattern(lengths, 5), {.width = 1024});
}

// Each size of x is prefetched in its own way, and long narrow rows keep several sums.
TEST_P(ReduceTest, OperandsForEveryLevelOfTheCaches) {
  for (const int64_t kilobytes : {4, 700, 8200}) {
    for (const int64_t width : {2, 7, 20, 47}) {
      const Pattern pattern = random_pattern({3, 0, 30, 171, 2, 900, 1}, kilobytes * 256 / width);
      check_spmm(pattern, {.width = width});
    }
  }
}

TEST_P(ReduceTest, MoreReorderedWeightsThanFitInL2) {
  check_spmm(random_pattern(Indices(90, 1000), 7), {.dtype = DType::kFloat64, .reordered = true});
}

TEST_P(ReduceTest, MisalignedInput) {
  for (const DType dtype : kFloatingTypes)
    check_spmm(short_rows(), {.dtype = dtype, .width = 64, .shift = 1});
}

TEST_P(ReduceTest, NothingToReduce) {
  check_spmm(Pattern{.num_cols = 3}, {.width = 4});
  check_spmm(random_pattern({0, 0, 0}, 0), {.reduction = Reduction::kMax, .width = 4});
  check_spmm(short_rows(), {.width = 0});
  check_spmm(short_rows(), {.width = 4, .num_slices = 0});
  check_scatter({}, 3, {.reduction = Reduction::kProduct});
  check_scatter({}, 0, {});
}

TEST_P(ReduceTest, InfinitiesAndNanAreOrdinaryCandidates) {
  const Pattern pattern{{0, 2, 4, 7, 9, 11}, {0, 0, 1, 1, 0, 3, 0, 0, 1, 2, 2}, 4};
  for (const int64_t width : {1, 17}) {
    Numbers x;
    for (const double value : {NAN, -INFINITY, INFINITY, 2.0F}) x.insert(x.end(), width, value);
    for (const Reduction reduction : {Reduction::kSum, Reduction::kMin, Reduction::kMax}) {
      check_spmm(pattern, {.reduction = reduction, .width = width, .weighted = false, .x = x});
    }
  }
}

TEST_P(ReduceTest, ScatterOfInfinitiesNanAndZerosOfEitherSign) {
  const Numbers specials{NAN, -kInfinite<double>, kInfinite<double>, -0.0, 0.0, -2, 2};
  Indices index;
  Numbers x;
  for (const double first : specials) {
    for (const double second : specials) {
      index.insert(index.begin(), 2, std::ssize(index) / 2);
      x.insert(x.begin(), {first, second});
    }
  }
  for (const DType dtype : kFloatingTypes) {
    for (const Reduction reduction :
         {Reduction::kSum, Reduction::kMean, Reduction::kMin, Reduction::kMax}) {
      check_scatter(index, 50, {.reduction = reduction, .dtype = dtype, .x = x});
    }
  }
}

TEST_P(ReduceTest, ScatterOfEveryType) {
  const Indices index = random_indices(60, 9);
  for (const Reduction reduction : kAnyTypeReductions) {
    for (const DType dtype : kIntegerTypes) check_scatter(index, 10, {reduction, dtype, 3, 2});
    for (const DType dtype : kFloatingTypes) check_scatter(index, 10, {reduction, dtype, 3, 2});
  }
}

TEST_P(ReduceTest, ScatterOfShuffledAndSortedIndices) {
  for (const int64_t num_groups : {3, 500}) {
    Indices index = random_indices(1500, num_groups);
    for (int round = 0; round < 2; ++round) {
      for (const int64_t width : {1, 9}) {
        for (const Reduction reduction : kAnyTypeReductions) {
          check_scatter(index, num_groups + 1, {reduction, DType::kFloat32, width});
        }
        for (const Reduction reduction : kFloatingReductions) {
          check_scatter(index, num_groups + 1, {reduction, DType::kFloat64, width});
        }
      }
      check_scatter(index, num_groups, {Reduction::kFloorMean, DType::kInt16, 3, 2});
      std::ranges::sort(index);
      indices_are_64_bit = !indices_are_64_bit;
    }
  }
}

TEST_P(ReduceTest, ScatterLongEnoughForEveryThread) {
  const Indices few_groups = random_indices(70000, 5);
  check_scatter(few_groups, 5, {Reduction::kMean});
  check_scatter(few_groups, 5, {Reduction::kMax});
  check_scatter(random_indices(12000, 9000), 9000, {Reduction::kMean, DType::kFloat32, 8});
}

TEST_P(ReduceTest, ScatterOfAnIndexThatIsSortedButForOnePlace) {
  Indices sorted = random_indices(70000, 50);
  std::ranges::sort(sorted);
  for (const int64_t position : {35000, 69999}) {
    Indices index = sorted;
    index[position] = 0;
    for (const int64_t width : {1, 9}) check_scatter(index, 50, {.width = width});
  }
}

TEST_P(ReduceTest, ReportsBadColumns) {
  for (const int64_t bad : {int64_t{-1}, int64_t{301}, int64_t{1} << 32, INT64_MIN}) {
    for (const int64_t entry : {0, 6000, 14700}) {
      Pattern pattern = skewed_pattern();
      pattern.col[entry] = bad;
      EXPECT_EQ(fault_of(sum_over(upload(pattern))), "col[" + std::to_string(entry) + "] is " +
                                                         std::to_string(bad) +
                                                         ", outside the valid range [0, 300]");
    }
  }
}

TEST_P(ReduceTest, ReportsABadOrderOfTheWeights) {
  for (const int64_t width : {1, 5}) {
    GatherReduce problem = sum_over(upload(random_pattern({1, 2}, 3)));
    problem.width = width;
    problem.weights = {.data = upload(DType::kFloat32, {1, 2, 3}).data,
                       .index = upload({0, 3, 1}, "order")};
    EXPECT_THAT(fault_of(problem), StartsWith("order[1] is 3"));
  }
}

TEST_P(ReduceTest, ReportsBadPointers) {
  for (const int64_t bad : {int64_t{-1}, int64_t{2}, int64_t{1} << 40, INT64_MAX, INT64_MIN}) {
    for (const int64_t row : {0, 6, 300, 613}) {
      Pattern pattern = skewed_pattern();
      pattern.rowptr[row] = bad;
      EXPECT_THAT(fault_of(sum_over(upload(pattern))), StartsWith("rowptr["));
    }
  }
}

TEST_P(ReduceTest, ReportsABadPointerAtEveryPlaceAmongShortRows) {
  const Pattern valid = random_pattern(Indices(40, 2), 5);
  for (int64_t row = 2; row < 40; ++row) {
    for (const int64_t bad : {int64_t{1}, int64_t{81}, INT64_MIN + 2 * row}) {
      Pattern pattern = valid;
      pattern.rowptr[row] = bad;
      EXPECT_THAT(fault_of(sum_over(upload(pattern))), StartsWith("rowptr["));
    }
  }
}

TEST_P(ReduceTest, ReportsBadScatterIndices) {
  for (const int64_t width : {1, 5}) {
    for (const Indices& index : {Indices{2, 0, 3}, Indices{0, 1, 3}, Indices{0, 2, -1}}) {
      const GatherReduce shapes = sum_over(upload(random_pattern({0, 0, 0}, 3)));
      EXPECT_THAT(fault_of(Scatter{DType::kFloat32, upload(index, "index"), 3, shapes.x, 1, width,
                                   shapes.output}),
                  StartsWith("index[2] is " + std::to_string(index[2])));
    }
  }
}

FS_KERNEL_SUITE(ReduceTest);

}  // namespace
}  // namespace fastsparse::test
