// What is left after a bad index, and how the fault reaches the host.
#include <algorithm>

#include "simulated_test.h"

namespace fastsparse::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

void raise_pending(SimulatedDevice& gpu) {
  gpu.with_context([](const cuda::Context& context) { context.raise_pending_fault(); });
}

auto all_within(int64_t lowest, int64_t highest) {
  return Each(AllOf(Ge(lowest), Le(highest)));
}

class FaultTest : public SimulatedTest {
 protected:
  CompressIndex compress(const Indices& index) {
    return {upload(index, "index"), empty_indices(4)};
  }

  // Overwrites a few numbers with others in or near the valid range.
  void corrupt(Indices& numbers, int64_t bound) {
    for (const int64_t position : random_indices(3, std::ssize(numbers))) {
      numbers[position] = random_indices(1, bound + 4).front() - 2;
    }
  }
};

TEST_P(FaultTest, FirstFaultWaitsForTheNextCallOnItsDevice) {
  const int64_t waits = sim::costs().waits;
  raise_pending(gpu);
  gpu.queue(compress({0, 7}));
  gpu.queue(compress({0, 9}));
  SimulatedDevice other(1);
  raise_pending(other);
  EXPECT_EQ(sim::costs().waits, waits);

  EXPECT_THAT([&] { raise_pending(gpu); },
              ThrowsMessage<std::out_of_range>(HasSubstr("fastsparse::test: index[1] is 7")));
  EXPECT_EQ(fault_of(compress({0, 2})), "no fault");
  EXPECT_THAT(fault_of(compress({0, 8})), StartsWith("index[1] is 8"));
}

TEST_P(FaultTest, OnlyRowsWithABadColumnAreNan) {
  for (const int64_t most_slots : {16, 1 << 19}) {
    gpu.tuning.most_slots = most_slots;
    Pattern pattern = skewed_pattern();
    for (const int64_t row : {2, 3, 8}) pattern.col[pattern.rowptr[row]] = pattern.num_cols;
    pattern.col[pattern.rowptr[7] - 1] = -1;
    const GatherReduce problem = spmm(pattern, 8);
    EXPECT_THAT(fault_of(problem), StartsWith("col["));
    EXPECT_TRUE(matches(values_of(problem), sums(pattern, 8), 0));
  }
}

TEST_P(FaultTest, IndexOutputsStayInRangeWhateverThePatternHolds) {
  gpu.tuning.piece_steps = 1;
  gpu.tuning.most_slots = 32;
  int faults = 0;
  for (int round = 0; round < 60; ++round) {
    indices_are_64_bit = round % 2 == 0;
    Pattern pattern = random_pattern(random_indices(12, 90), 9);
    const int64_t count = pattern.num_entries();
    if (round % 3 != 0) corrupt(pattern.rowptr, count);
    if (round % 3 != 1) corrupt(pattern.col, 2 * pattern.num_cols);

    const GatherReduce maximum = spmm(pattern, 4, Reduction::kMax);
    faults += fault_of(maximum) == "no fault" ? 0 : 1;
    EXPECT_THAT(contents({maximum.output.aux, 48}), all_within(0, count));

    const Transpose transpose{maximum.csr, empty_indices(10), empty_indices(count),
                              empty_indices(count)};
    fault_of(transpose);
    EXPECT_THAT(contents(transpose.colptr), all_within(0, count));
    EXPECT_THAT(contents(transpose.row), all_within(0, 11));
    EXPECT_THAT(contents(transpose.order), all_within(0, count - 1));

    const CountDiagonalEdit counted{maximum.csr, Diagonal::of(maximum.csr, 0), true,
                                    empty_indices(13), gpu.Scratch::allocate<int64_t>(1)};
    const ApplyDiagonalEdit edit{
        .counted = counted, .new_num_entries = count + 9, .destinations = empty_indices(count + 9)};
    fault_of(counted);
    fault_of(edit);
    EXPECT_THAT(contents(counted.new_rowptr), all_within(0, count + 9));
    EXPECT_THAT(contents(edit.destinations), all_within(kNoIndex, count + 8));
  }
  EXPECT_GT(faults, 50);
}

TEST_P(FaultTest, ScatterSkipsABadIndex) {
  const Array out = empty(DType::kFloat32, 4);
  // The low bits of 9 are those of 1.
  const Scatter problem{.index = upload({1, 9, 3, 1}, "index"),
                        .num_groups = 4,
                        .x = {upload(DType::kFloat32, {1, 10, 100, 1000}).data, 0, 1},
                        .width = 1,
                        .output = {.values = {out.data, 0, 1}}};
  EXPECT_THAT(fault_of(problem), StartsWith("index[1] is 9"));
  EXPECT_TRUE(matches(out, {0, 1001, 0, 100}, 0));
}

TEST_P(FaultTest, MessageProgramsThatMetABadIndexAreNan) {
  const auto expect = [&](const Pattern& pattern, const Indices& order, const char* fault,
                          const Numbers& expected_sums, const Numbers& expected_messages) {
    const Array totals = empty(DType::kFloat32, 3);
    const Array messages = empty(DType::kFloat32, 3);
    EXPECT_THAT(fault_of(copy_messages(upload(pattern), upload(DType::kFloat32, {1, 2}).data, 1,
                                       totals.data, messages.data, upload(order, "order"))),
                StartsWith(fault));
    EXPECT_TRUE(matches(totals, expected_sums, 0)) << fault;
    EXPECT_TRUE(matches(messages, expected_messages, 0)) << fault;
  };
  expect({{0, 1, 1, 3}, {0, 7, 1}, 2}, {2, 0, 1}, "col[1] is 7", {1, 0, NAN}, {NAN, 2, 1});
  expect({{0, 1, 1, 3}, {0, 0, 0}, 0}, {2, 0, 1}, "col[", {NAN, 0, NAN}, {NAN, NAN, NAN});
  // Nothing says which results these have left out.
  const Numbers unknown(3, NAN);
  expect({{0, 1, 1, 3}, {0, 1, 1}, 2}, {2, 7, 1}, "order[1] is 7", unknown, unknown);
  expect({{0, 2, 1, 3}, {0, 1, 1}, 2}, {2, 0, 1}, "rowptr[2] is 1", unknown, unknown);
}

TEST_P(FaultTest, MessageProgramSpoilsOnlyRowsWithABadColumn) {
  Pattern pattern = skewed_pattern();
  for (const int64_t row : {2, 3, 8}) pattern.col[pattern.rowptr[row]] = pattern.num_cols;
  pattern.col[pattern.rowptr[7] - 1] = -1;
  const GatherReduce product = spmm(pattern, 8);
  const Array out = values_of(product);
  EXPECT_THAT(fault_of(copy_messages(product.csr, product.x.data, 8, out.data)),
              StartsWith("col["));
  EXPECT_TRUE(matches(out, sums(pattern, 8), 0));
}

TEST_P(FaultTest, MessageProgramIsRightOrNanWhateverThePointersHold) {
  int faults = 0;
  for (int round = 0; round < 40; ++round) {
    gpu.tuning.piece_steps = round % 3 == 0 ? 32 : 1;
    Pattern pattern = random_pattern(random_indices(12, round % 2 == 0 ? 90 : 4), 9);
    corrupt(pattern.rowptr, pattern.num_entries());
    if (round % 5 == 0) pattern.rowptr[round % 13] = round % 2 == 0 ? INT64_MAX : INT64_MIN;
    const GatherReduce product = spmm(pattern, 12);
    const Array out = values_of(product);
    const bool is_sound =
        fault_of(copy_messages(product.csr, product.x.data, 12, out.data)) == "no fault";
    faults += is_sound ? 0 : 1;
    EXPECT_TRUE(matches(out, is_sound ? sums(pattern, 12) : Numbers(out.size, NAN), 0));
  }
  EXPECT_GT(faults, 30);
}

TEST_P(FaultTest, CapturedMessageProgramOutlivesItsDescription) {
  const Pattern pattern = skewed_pattern();
  const GatherReduce product = spmm(pattern, 3);
  gpu.stream.is_capturing = true;
  run(copy_messages(product.csr, product.x.data, 3, values_of(product).data));
  gpu.stream.is_capturing = false;
  copy_messages({}, nullptr, 1, nullptr);  // overwrites the arrays of the first
  gpu.with_context([&](const cuda::Context& /*context*/) {
    for (const sim::Work& work : gpu.stream.captured) work();
  });
  EXPECT_TRUE(matches(values_of(product), sums(pattern, 3), 0));
}

TEST_P(FaultTest, FirstCallCanBeCapturedAndEachReplayReports) {
  SimulatedDevice fresh(3);
  auto* index = fresh.Scratch::allocate<int64_t>(2);
  const IndexSort sort{
      .keys = {index, 2, true, "index"}, .bound = 3, .order = fresh.allocate_indices(2, 2)};
  fresh.stream.is_capturing = true;
  fresh.run(sort);
  EXPECT_THAT([&] { fresh.with_context([&](auto& context) { context.read(index); }); },
              ThrowsMessage<std::runtime_error>(HasSubstr("cannot capture")));
  fresh.stream.is_capturing = false;

  const auto replay = [&](const Indices& keys) {
    std::ranges::copy(keys, index);
    for (const sim::Work& work : fresh.stream.captured) work();
    raise_pending(fresh);
  };
  EXPECT_THROW(replay({0, 3}), std::out_of_range);
  EXPECT_THROW(replay({-1, 0}), std::out_of_range);
  replay({2, 1});
  EXPECT_EQ(contents(sort.order), (Indices{1, 0}));
}

TEST_P(FaultTest, ContextRefusesADeviceThatIsNotCurrent) {
  EXPECT_THAT([&] { cuda::Context("test", 2, &gpu.stream, gpu); },
              ThrowsMessage<std::logic_error>(HasSubstr("on cuda:2, but cuda:0 is current")));
}

FS_SIMULATED_SUITE(FaultTest);

}  // namespace
}  // namespace fastsparse::test
