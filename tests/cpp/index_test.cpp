// Sorts, pointer conversions and checks of index arrays.
#include <gmock/gmock.h>

#include <algorithm>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

class IndexTest : public KernelTest {
 protected:
  void check_sort(const Indices& keys, int64_t bound, bool with_pointers) {
    const IndexSort problem{upload(keys, "index"), bound, empty_indices(std::ssize(keys)),
                            empty_indices(std::ssize(keys)),
                            with_pointers ? empty_indices(bound + 1) : IndexOutput{}};
    run(problem);
    const Indices order = stable_order(keys);
    EXPECT_EQ(contents(problem.order), order);
    EXPECT_EQ(contents(problem.sorted_keys), permuted(keys, order));
    EXPECT_EQ(contents(problem.pointers), with_pointers ? pointers_of(keys, bound) : Indices{});
  }

  Transpose transpose_of(const Pattern& pattern) {
    return {upload(pattern), empty_indices(pattern.num_cols + 1),
            empty_indices(pattern.num_entries()), empty_indices(pattern.num_entries())};
  }

  InspectPattern inspection_of(const Pattern& pattern, const Indices* row = nullptr) {
    InspectPattern problem{upload(pattern), {}, static_cast<int64_t*>(device->allocate(8))};
    if (row != nullptr) {
      problem.csr.rowptr = {};
      problem.row = upload(*row, "row");
    }
    return problem;
  }

  int64_t findings(const InspectPattern& problem) {
    run(problem);
    return *problem.findings;
  }

  std::vector<Pattern> patterns() {
    return {Pattern{}, random_pattern({0, 0}, 3), random_pattern({5}, 1), skewed_pattern(),
            random_pattern(random_indices(40000, 4), 50000)};
  }
};

TEST_P(IndexTest, SortIsStable) {
  for (const bool wide : {false, true}) {
    indices_are_64_bit = wide;
    check_sort({}, 0, true);
    for (const int64_t bound : {1, 7, 1024, 50000}) {
      check_sort(random_indices(9, bound), bound, !wide);
      check_sort(random_indices(20000, bound), bound, wide);
    }
  }
}

TEST_P(IndexTest, ManyScatteredKeys) {
  indices_are_64_bit = false;
  const Pattern pattern = random_pattern(Indices(700, 200), 133000);
  check_sort(pattern.col, pattern.num_cols, true);
  const Transpose problem = transpose_of(pattern);
  run(problem);
  EXPECT_EQ(contents(problem.row), permuted(pattern.rows(), stable_order(pattern.col)));
}

TEST_P(IndexTest, KeysForEveryThreadInFewBuckets) {
  for (const int64_t bound : {3, 900, 20000}) {
    indices_are_64_bit = !indices_are_64_bit;
    Pattern pattern = random_pattern(random_indices(2500, 41), bound);
    check_sort(pattern.col, bound, true);
    const Transpose problem = transpose_of(pattern);
    run(problem);
    const Indices order = stable_order(pattern.col);
    EXPECT_EQ(contents(problem.order), order);
    EXPECT_EQ(contents(problem.row), permuted(pattern.rows(), order));
    pattern.col[40000] = bound;
    EXPECT_THAT(fault_of(transpose_of(pattern)), StartsWith("col[40000] is"));
  }
}

TEST_P(IndexTest, SortNeedsNoMemoryTheSizeOfItsBound) {
  for (const int64_t bound : {int64_t{1} << 33, INT64_MAX}) {
    check_sort({bound - 1, 0, bound - 1, 5}, bound, false);
    check_sort(random_indices(20000, bound), bound, false);
  }
}

TEST_P(IndexTest, SortReportsBadKeys) {
  for (const int64_t bound : {int64_t{4}, int64_t{1} << 40}) {
    for (const int64_t bad : {int64_t{-1}, bound, INT64_MIN}) {
      EXPECT_THAT(
          fault_of(IndexSort{upload({1, bad, 0}, "index"), bound, empty_indices(3), {}, {}}),
          StartsWith("index[1] is " + std::to_string(bad)));
    }
  }
}

TEST_P(IndexTest, Transpose) {
  for (const Pattern& pattern : patterns()) {
    indices_are_64_bit = !indices_are_64_bit;
    const Transpose problem = transpose_of(pattern);
    run(problem);
    const Indices order = stable_order(pattern.col);
    EXPECT_EQ(contents(problem.colptr), pointers_of(pattern.col, pattern.num_cols));
    EXPECT_EQ(contents(problem.order), order);
    EXPECT_EQ(contents(problem.row), permuted(pattern.rows(), order));
  }
  EXPECT_THAT(fault_of(transpose_of({{0, 2}, {0, 3}, 3})), StartsWith("col[1] is 3"));
  EXPECT_THAT(fault_of(transpose_of({{1, 2}, {0, 1}, 3})), StartsWith("rowptr[0] is 1"));
}

TEST_P(IndexTest, PointersAndIndicesConvertBothWays) {
  for (const Pattern& pattern : patterns()) {
    indices_are_64_bit = !indices_are_64_bit;
    const ExpandPointers expand{upload(pattern), empty_indices(pattern.num_entries())};
    run(expand);
    EXPECT_EQ(contents(expand.index), pattern.rows());
    const CompressIndex compress{upload(pattern.rows(), "index"),
                                 empty_indices(pattern.num_rows() + 1)};
    run(compress);
    EXPECT_EQ(contents(compress.pointers), pattern.rowptr);
  }
}

TEST_P(IndexTest, LongRunsBecomePointers) {
  const Pattern pattern = random_pattern({0, 20000, 0, 0, 1, 14999, 35000, 0}, 1);
  const CompressIndex compress{upload(pattern.rows(), "index"),
                               empty_indices(pattern.num_rows() + 1)};
  run(compress);
  EXPECT_EQ(contents(compress.pointers), pattern.rowptr);
}

TEST_P(IndexTest, SegmentsMayLeaveOutBothEnds) {
  const ExpandPointers problem{{upload({1, 1, 3}, "indptr"), {}, 2, 4, 4, false}, empty_indices(4)};
  run(problem);
  EXPECT_EQ(contents(problem.index), (Indices{kNoIndex, 1, 1, kNoIndex}));
}

TEST_P(IndexTest, ConversionsReportBadInput) {
  const auto compress = [&](const Indices& index) {
    return fault_of(CompressIndex{upload(index, "index"), empty_indices(4)});
  };
  EXPECT_THAT(compress({0, 2, 1}), StartsWith("index[2] is 1 after 2, but it must be sorted"));
  EXPECT_THAT(compress({-1, 0, 1}), StartsWith("index[0] is -1, outside"));
  EXPECT_THAT(compress({0, 1, 3}), StartsWith("index[2] is 3, outside"));
  EXPECT_THAT(
      fault_of(ExpandPointers{upload(Pattern{{0, 2, 1, 3}, {0, 0, 0}, 1}), empty_indices(3)}),
      StartsWith("rowptr[2] is 1, outside the valid range [2, 3]"));
}

TEST_P(IndexTest, InspectionFindsOneMisplacedEntryAnywhere) {
  Pattern pattern = random_pattern({2, 40000, 0, 3}, 50000);
  pattern.col = stable_order(Indices(pattern.num_entries()));
  EXPECT_EQ(findings(inspection_of(pattern)), 0);
  for (const int64_t entry : {1, 1023, 1024, 20002, 20003, 40004}) {
    Pattern swapped = pattern;
    std::swap(swapped.col[entry - 1], swapped.col[entry]);
    EXPECT_EQ(findings(inspection_of(swapped)), InspectPattern::kColumnsUnsorted) << entry;
  }
  Indices row = pattern.rows();
  row[30000] = 0;
  EXPECT_EQ(findings(inspection_of(pattern, &row)), InspectPattern::kRowsUnsorted);
  row[30000] = 4;
  EXPECT_THAT(fault_of(inspection_of(pattern, &row)), StartsWith("row[30000] is 4"));
}

TEST_P(IndexTest, FlattenIndex) {
  const FlattenIndex problem{
      upload({0, 2, 1, 1, 2, 0, 0, 0}, "index"), 2, 2, 2, 3, empty_indices(8)};
  run(problem);
  EXPECT_EQ(contents(problem.offsets), (Indices{0, 5, 2, 3, 10, 7, 6, 7}));
  EXPECT_THAT(fault_of(FlattenIndex{upload({0, 3}, "index"), 2, 1, 1, 3, empty_indices(2)}),
              StartsWith("index[1] is 3"));
}

TEST_P(IndexTest, AnEditIsReported) {
  const IndexArray index = upload({4, 2, 7}, "index");
  indices_are_64_bit = false;
  run(RequireUnedited{index, upload({4, 2, 7}, "copy")});
  EXPECT_THAT(fault_of(RequireUnedited{index, upload({4, 2, 5}, "copy")}),
              StartsWith("index[2] is 7, but it was 5"));
}

FS_KERNEL_SUITE(IndexTest);

}  // namespace
}  // namespace fastsparse::test
