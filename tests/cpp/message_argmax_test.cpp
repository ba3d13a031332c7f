// Operands are small whole numbers, so every comparison is exact.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

// The arrays of a problem, as bits of a set.
constexpr int kColumn = 1;
constexpr int kEdge = 2;
constexpr int kEdgeOrder = 4;

struct Options {
  DType dtype = DType::kFloat32;
  int64_t width = 4;
  int present = kColumn | kEdge | kEdgeOrder;
  int shared_by_rows = 0;
  int shifted = 0;  // by one element
  int padded = 0;   // by one element after each row
  bool edge_multiplies = false;
};

double element(DType dtype, const void* data, int64_t offset) {
  return visit_floating(
      dtype, [&]<class T>() -> double { return widen(static_cast<const T*>(data)[offset]); });
}

int64_t through(const IndexArray& permutation, int64_t position) {
  return permutation.present() ? permutation[position] : position;
}

Indices argmax_of(const MessageArgmax& problem) {
  const Csr& csr = problem.csr;
  Indices argmax;
  for (int64_t i = 0; i < csr.num_rows * problem.width; ++i) {
    const auto read = [&](const DenseInput& rows, int64_t index) {
      return element(problem.dtype, rows.data, rows.offset(0, index) + i % problem.width);
    };
    const int64_t first = csr.rowptr[i / problem.width];
    Numbers messages;
    for (int64_t entry = first; entry < csr.rowptr[i / problem.width + 1]; ++entry) {
      const double x = read(problem.x, csr.col[entry]);
      const double edge = read(problem.edge, through(problem.edges, entry));
      messages.push_back(problem.edge_multiplies ? x * edge : x + edge);
    }
    const Reduction reduction = problem.largest ? Reduction::kMax : Reduction::kMin;
    argmax.push_back(messages.empty() ? csr.num_entries
                                      : first + reduce_list(messages, reduction, false).arg);
  }
  return argmax;
}

class MessageArgmaxTest : public KernelTest {
 protected:
  Indices random_order(int64_t size) { return stable_order(random_indices(size, 1 << 30)); }

  // It ends with its last element, so that AddressSanitizer sees any read past that. Empty tensors
  // have no data, as in the operators.
  DenseInput operand(const Options& options, int which, int64_t num_rows) {
    const auto is = [&](int set) { return (set & which) != 0 ? 1 : 0; };
    const int64_t width = options.width;
    if (is(options.present) == 0 || num_rows * width == 0) return {};
    const int64_t row_stride = is(options.shared_by_rows) != 0 ? 0 : width + is(options.padded);
    const Numbers numbers = random_numbers((num_rows - 1) * row_stride + width);
    return {upload(options.dtype, numbers, is(options.shifted)).data, width, row_stride};
  }

  void* output(DType dtype, int64_t size) { return size == 0 ? nullptr : empty(dtype, size).data; }

  Pattern small_pattern() { return random_pattern({0, 3, 1, 0, 9, 2, 0}, 5); }

  // Rows around the lengths where kernels cut them.
  Pattern hub_pattern() { return random_pattern({0, 129, 4400, 2, 256, 257, 0, 128, 1, 0}, 40); }

  IndexArray with(Indices indices, int64_t position, int64_t value, const char* name) {
    indices[position] = value;
    return upload(indices, name);
  }

  MessageArgmax problem_of(const Pattern& pattern, const Options& options, bool largest = true) {
    return {
        .dtype = options.dtype,
        .csr = upload(pattern),
        .edges = (options.present & kEdgeOrder) != 0
                     ? upload(random_order(pattern.num_entries()), "edges")
                     : IndexArray{},
        .x = operand(options, kColumn, pattern.num_cols),
        .edge = operand(options, kEdge, pattern.num_entries()),
        .width = options.width,
        .edge_multiplies = options.edge_multiplies,
        .largest = largest,
        .out = static_cast<int64_t*>(output(DType::kInt64, pattern.num_rows() * options.width))};
  }

  Indices argmax(const MessageArgmax& problem) {
    run(problem);
    return contents({problem.out, problem.csr.num_rows * problem.width});
  }

  void check(const Pattern& pattern, const Options& options) {
    for (const bool largest : {false, true}) {
      const MessageArgmax problem = problem_of(pattern, options, largest);
      EXPECT_EQ(argmax(problem), argmax_of(problem))
          << "dtype " << static_cast<int>(options.dtype) << ", width " << options.width;
    }
  }

  // Each entry's message is its number in `messages`.
  MessageArgmax problem_with(const Indices& row_lengths, const Numbers& messages, bool largest) {
    MessageArgmax problem =
        problem_of(random_pattern(row_lengths, 1), {.width = 1, .present = 0}, largest);
    problem.x = {upload(problem.dtype, {0}).data, 1, 1};
    problem.edge = {upload(problem.dtype, messages).data, 1, 1};
    return problem;
  }
};

TEST_P(MessageArgmaxTest, EveryTypeWidthAndLayout) {
  const Pattern pattern = small_pattern();
  for (const DType dtype : kFloatingTypes) {
    indices_are_64_bit = !indices_are_64_bit;
    for (const int64_t width : {0, 1, 3, 32, 33}) {
      check(pattern, {.dtype = dtype, .width = width, .shifted = kColumn, .padded = kEdge});
      check(pattern,
            {.dtype = dtype, .width = width, .present = kColumn | kEdge, .edge_multiplies = true});
    }
    check(pattern, {.dtype = dtype, .shared_by_rows = kColumn});
  }
}

TEST_P(MessageArgmaxTest, LongRowsAndEmptyPatterns) {
  check(skewed_pattern(), {.width = 3});
  check(hub_pattern(), {.dtype = DType::kFloat16, .width = 5, .edge_multiplies = true});
  for (const Pattern& pattern : {Pattern{}, Pattern{{0}, {}, 3}, Pattern{{0, 0, 0}, {}, 0}}) {
    check(pattern, {});
  }
}

TEST_P(MessageArgmaxTest, FirstOfEqualsWinsAndNumbersBeatNan) {
  const Indices lengths{4, 0, 2, 3, 2};
  const Numbers messages{1, 2, 2, 1, NAN, NAN, NAN, -HUGE_VAL, NAN, -0.0, 0.0};
  EXPECT_THAT(argmax(problem_with(lengths, messages, true)), ElementsAre(1, 11, 4, 7, 9));
  EXPECT_THAT(argmax(problem_with(lengths, messages, false)), ElementsAre(0, 11, 4, 7, 9));

  Numbers in_pieces(18000, NAN);
  in_pieces[4500] = in_pieces[8500] = 1;
  in_pieces[8999] = 0;
  EXPECT_THAT(argmax(problem_with({9000, 9000}, in_pieces, true)), ElementsAre(4500, 9000));
  EXPECT_THAT(argmax(problem_with({9000, 9000}, in_pieces, false)), ElementsAre(8999, 9000));
}

TEST_P(MessageArgmaxTest, BadIndicesAreReported) {
  const auto make = [&](const Pattern& pattern) { return problem_of(pattern, {.width = 2}); };
  EXPECT_THAT(fault_of(make({{0, 1, 3}, {0, 2, 1}, 2})), StartsWith("col[1] is 2"));
  EXPECT_THAT(fault_of(make({{0, 1}, {0}, 0})), StartsWith("col[0] is 0"));
  EXPECT_THAT(fault_of(make({{1, 2}, {0, 0}, 1})), StartsWith("rowptr[0] is 1"));
  EXPECT_THAT(fault_of(make({{0, 1, 2}, {0, 1, 1}, 2})), StartsWith("rowptr[2] is 2"));
  const Pattern hubs = hub_pattern();
  const auto problem = make(hubs);
  for (const int64_t value : {int64_t{-1}, hubs.num_entries() + 1, INT64_MAX}) {
    auto bad = problem;
    bad.csr.col = with(hubs.col, 4400, value, "col");
    EXPECT_THAT(fault_of(bad), StartsWith("col[4400] is " + std::to_string(value)));
    bad = problem;
    bad.csr.rowptr = with(hubs.rowptr, 3, value, "rowptr");
    EXPECT_THAT(fault_of(bad), StartsWith("rowptr[3] is " + std::to_string(value)));
    bad = problem;
    bad.edges = with(random_order(hubs.num_entries()), 300, value, "edges");
    EXPECT_THAT(fault_of(bad), StartsWith("edges[300] is " + std::to_string(value)));
  }
}

FS_KERNEL_SUITE(MessageArgmaxTest);

}  // namespace
}  // namespace fastsparse::test
