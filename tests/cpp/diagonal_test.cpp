#include <gmock/gmock.h>

#include <numeric>
#include <utility>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::StartsWith;

// Old entries are numbered from 0, and the diagonal's after them.
struct Edited {
  Pattern pattern;
  Indices sources;
};

Edited reference_edit(const Pattern& old, int64_t offset, bool inserts) {
  Edited result;
  int64_t next_inserted = old.num_entries();
  const auto append = [&](int64_t column, int64_t source) {
    result.pattern.col.push_back(column);
    result.sources.push_back(source);
  };
  for (int64_t row = 0; row < old.num_rows(); ++row) {
    const int64_t column = row + offset;
    bool pending = inserts && 0 <= column && column < old.num_cols;
    for (int64_t entry = old.rowptr[row]; entry < old.rowptr[row + 1]; ++entry) {
      if (old.col[entry] > column && std::exchange(pending, false)) append(column, next_inserted++);
      if (old.col[entry] != column) append(old.col[entry], entry);
    }
    if (pending) append(column, next_inserted++);
    result.pattern.rowptr.push_back(result.pattern.num_entries());
  }
  return result;
}

class DiagonalTest : public KernelTest {
 protected:
  CountDiagonalEdit count_of(const Pattern& pattern, int64_t offset, bool inserts) {
    const Csr csr = upload(pattern);
    return {csr, Diagonal::of(csr, offset), inserts, empty_indices(csr.num_rows + 1),
            static_cast<int64_t*>(device->allocate(8))};
  }

  // Each value is `width` copies of a number.
  static Numbers repeated(const Indices& numbers, int64_t width) {
    Numbers values;
    for (const int64_t number : numbers)
      values.insert(values.end(), width, static_cast<double>(number));
    return values;
  }

  Array counting_from(int64_t first, int64_t count, int64_t width) {
    Indices numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return upload(DType::kFloat32, repeated(numbers, width));
  }

  void check_edit(const Pattern& pattern, int64_t offset, bool inserts, int64_t width) {
    const Edited expected = reference_edit(pattern, offset, inserts);
    const CountDiagonalEdit counted = count_of(pattern, offset, inserts);
    run(counted);
    ASSERT_EQ(contents(counted.new_rowptr), expected.pattern.rowptr);
    const int64_t size = *counted.new_num_entries;
    ASSERT_EQ(size, expected.pattern.num_entries());

    const int64_t inserted = inserts ? counted.diagonal.length : 0;
    const Array values = empty(DType::kFloat32, size * width);
    const ApplyDiagonalEdit edit{counted,
                                 size,
                                 4 * width,
                                 counting_from(0, pattern.num_entries(), width).data,
                                 counting_from(pattern.num_entries(), inserted, width).data,
                                 empty_indices(size),
                                 values.data,
                                 empty_indices(pattern.num_entries() + inserted)};
    run(edit);
    EXPECT_EQ(contents(edit.new_col), expected.pattern.col);
    EXPECT_TRUE(matches(values, repeated(expected.sources, width), 0));
    Indices destinations(edit.destinations.size, kNoIndex);
    for (int64_t entry = 0; entry < size; ++entry) destinations[expected.sources[entry]] = entry;
    EXPECT_EQ(contents(edit.destinations), destinations);
  }
};

TEST_P(DiagonalTest, EveryOffsetOfRectangles) {
  for (const Pattern& pattern :
       {random_pattern({3, 0, 6}, 5), random_pattern({0, 2, 4, 1, 3}, 3), Pattern{}}) {
    for (int64_t offset = -6; offset <= 6; ++offset) {
      check_edit(pattern, offset, true, 3);
      check_edit(pattern, offset, false, 1);
    }
    indices_are_64_bit = !indices_are_64_bit;
  }
}

TEST_P(DiagonalTest, HubsAndManyRows) {
  for (const Pattern& pattern : {skewed_pattern(), random_pattern(random_indices(15000, 4), 9)}) {
    check_edit(pattern, 0, true, 1);
    check_edit(pattern, 2, false, 0);
  }
}

TEST_P(DiagonalTest, ReportsBadPatterns) {
  EXPECT_THAT(fault_of(count_of({{0, 1, 2}, {0, -1}, 2}, 0, true)), StartsWith("col[1] is -1"));
  EXPECT_THAT(fault_of(count_of({{0, 9, 2}, {0, 1}, 2}, 0, true)), StartsWith("rowptr["));
}

FS_KERNEL_SUITE(DiagonalTest);

}  // namespace
}  // namespace fastsparse::test
