// Sizes past 2^31 and 2^32. The arrays are mapped but hardly touched, and where the grid is huge
// only its last blocks run.
#include <algorithm>
#include <span>

#include "simulated_test.h"

namespace fastsparse::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr int64_t kHuge = (int64_t{1} << 32) + 1000;
constexpr int64_t kWidth = 256;
constexpr int64_t kManyRows = kHuge / kWidth + 1;

class LargeOffsetTest : public SimulatedTest {
 protected:
  template <class T>
  T* zeros(int64_t count) {
    return gpu.Scratch::allocate<T>(greater<int64_t>(count, sim::kMappedBytes));
  }

  static std::span<float> last_row(float* rows) {
    return {rows + (kManyRows - 1) * kWidth, kWidth};
  }

  float* rows_ending_in(float value) {
    auto* rows = zeros<float>(kManyRows * kWidth);
    std::ranges::fill(last_row(rows), value);
    return rows;
  }

  // A square int32 matrix whose only entries are two in its last cell.
  Csr corner() {
    auto* rowptr = zeros<int32_t>(kManyRows + 1);
    rowptr[kManyRows] = 2;
    indices_are_64_bit = false;
    return {{rowptr, kManyRows + 1, false, "rowptr"},
            upload(Indices(2, kManyRows - 1), "col"),
            kManyRows,
            kManyRows,
            2};
  }

  // Three rows over kHuge entries, the last two of which have 2 and 3. Every column is 0, but for a
  // 1 in the last entry.
  Csr many_entries() {
    auto* col = zeros<int32_t>(kHuge);
    col[kHuge - 1] = 1;
    return {upload({0, kHuge - 5, kHuge - 3, kHuge}, "rowptr"),
            {col, kHuge, false, "col"},
            3,
            2,
            kHuge};
  }
};

TEST_P(LargeOffsetTest, SpmmReadsAndWritesTheLastRow) {
  gpu.settings.last_blocks = 2;
  for (const Reduction reduction : {Reduction::kSum, Reduction::kMax}) {
    float* out = rows_ending_in(0);
    auto* tags = zeros<int64_t>(kManyRows * kWidth);
    run(GatherReduce{.csr = corner(),
                     .x = {rows_ending_in(3), 0, kWidth},
                     .width = kWidth,
                     .output = {reduction, {out, 0, kWidth}, tags, 2},
                     .tag_by_column = true});
    // Only the last tile has run.
    EXPECT_THAT(last_row(out).last(128), Each(reduction == Reduction::kSum ? 6 : 3));
    EXPECT_EQ(tags[kManyRows * kWidth - 1], reduction == Reduction::kSum ? 0 : kManyRows - 1);
  }
}

TEST_P(LargeOffsetTest, SpmmOverEntriesPast32Bits) {
  gpu.tuning.most_slots = 64;
  Csr csr = many_entries();
  csr.rowptr = upload({kHuge - 10, kHuge - 5, kHuge - 3, kHuge}, "rowptr");
  csr.covers_entries = false;
  auto* weights = zeros<float>(kHuge);
  weights[kHuge - 1] = 5;
  const Array out = empty(DType::kFloat32, 3);
  const IndexOutput tags = empty_indices(3);
  run(GatherReduce{.csr = csr,
                   .weights = {weights},
                   .x = {upload(DType::kFloat32, {1, 2}).data, 0, 1},
                   .width = 1,
                   .output = {Reduction::kMax, {out.data, 0, 1}, tags.data}});
  EXPECT_TRUE(matches(out, {0, 0, 10}, 0));
  EXPECT_THAT(contents(tags), ElementsAre(kHuge - 10, kHuge - 5, kHuge - 1));
}

TEST_P(LargeOffsetTest, LongSegmentAcrossEntry2To32) {
  gpu.tuning.most_slots = 1 << 14;
  const int64_t begin = kHuge - 600'000;
  auto* src = zeros<float>(kHuge);
  std::fill(src + begin, src + kHuge, 1.0F);
  const Array out = empty(DType::kFloat32, 1);
  run(GatherReduce{.csr = {upload({begin, kHuge}, "indptr"), {}, 1, kHuge, kHuge, false},
                   .x = {src, 0, 1},
                   .width = 1,
                   .output = {.values = {out.data, 0, 1}}});
  EXPECT_TRUE(matches(out, {600'000}, 0));
}

TEST_P(LargeOffsetTest, SddmmReadsTheLastRows) {
  const Array out = empty(DType::kFloat32, 2);
  // The rows of `a` are far apart instead of many, since every pointer is checked.
  const Csr csr{upload({0, 0, 2}, "rowptr"), corner().col, 2, kManyRows, 2};
  run(Sddmm{.csr = csr,
            .a = {rows_ending_in(2), 0, (kManyRows - 1) * kWidth},
            .b = {rows_ending_in(3), 0, kWidth},
            .width = kWidth,
            .out = out.data});
  EXPECT_TRUE(matches(out, {6 * kWidth, 6 * kWidth}, 0));
}

TEST_P(LargeOffsetTest, SddmmWritesTheLastEntries) {
  gpu.settings.last_blocks = 2;
  auto* out = zeros<float>(kHuge);
  run(Sddmm{.csr = many_entries(),
            .a = {upload(DType::kFloat32, {1, 2, 3}).data, 0, 1},
            .b = {upload(DType::kFloat32, {10, 100}).data, 0, 1},
            .width = 1,
            .out = out});
  EXPECT_THAT(std::span(out + kHuge - 6, 6), ElementsAre(10, 20, 20, 30, 30, 300));
}

TEST_P(LargeOffsetTest, MessageProgramReadsAndWritesTheLastRow) {
  gpu.settings.last_blocks = 2;
  float* sums = rows_ending_in(0);
  run(copy_messages(corner(), rows_ending_in(3), kWidth, sums));
  EXPECT_THAT(last_row(sums), Each(6));
}

TEST_P(LargeOffsetTest, MessageProgramWritesTheLastEntries) {
  gpu.settings.last_blocks = 1;
  auto* messages = zeros<float>(kHuge);
  const Array sums = empty(DType::kFloat32, 3);
  run(copy_messages(many_entries(), upload(DType::kFloat32, {10, 100}).data, 1, sums.data,
                    messages));
  EXPECT_THAT(std::span(messages + kHuge - 3, 3), ElementsAre(10, 10, 100));
  EXPECT_EQ(sums.numbers().back(), 120);
}

TEST_P(LargeOffsetTest, ElementwiseKernelsReachTheirLastCell) {
  gpu.settings.last_blocks = 2;
  auto* index = zeros<int32_t>(kManyRows);
  index[kManyRows - 1] = kManyRows - 1;
  const IndexArray groups{index, kManyRows, false, "index"};

  float* gathered = rows_ending_in(0);
  run(Gather{.index = groups,
             .num_rows = kManyRows,
             .x = {rows_ending_in(7), 0, kWidth},
             .out = {gathered, 0, kWidth},
             .width = kWidth,
             .element_bytes = 4});
  EXPECT_THAT(last_row(gathered), Each(7));

  run(SoftmaxStep{.index = groups,
                  .num_entries = kManyRows,
                  .num_groups = kManyRows,
                  .width = kWidth,
                  .x = gathered,
                  .group_value = rows_ending_in(7),
                  .group_sum = rows_ending_in(4),
                  .out = gathered});
  EXPECT_THAT(last_row(gathered), Each(0.25));

  auto* offsets = zeros<int64_t>(kHuge);
  run(FlattenIndex{many_entries().col, kHuge / 4, 2, 2, 5, {offsets, kHuge}});
  EXPECT_EQ(offsets[kHuge - 1], ((kHuge / 4 - 1) * 5 + 1) * 2 + 1);
}

FS_SIMULATED_SUITE(LargeOffsetTest);

}  // namespace
}  // namespace fastsparse::test
