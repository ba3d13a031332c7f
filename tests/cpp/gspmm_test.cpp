// Operands are small whole numbers and slopes are powers of two, so every comparison is exact.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernel_test.h"

namespace fastsparse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;
using Target = GSpmm::Target;

constexpr std::array kTargets{Target::kRows, Target::kEdges, Target::kWeights};

// The optional arrays of a problem, as bits of a set.
constexpr int kRow = 1;
constexpr int kColumn = 2;
constexpr int kEdge = 4;
constexpr int kZRow = 8;
constexpr int kZColumn = 16;
constexpr int kZEdge = 32;
constexpr int kWeights = 64;
constexpr int kEntryOrder = 128;
constexpr int kEdgeOrder = 256;
constexpr int kAll = 511;

struct Options {
  DType dtype = DType::kFloat32;
  int64_t num_heads = 2;
  int64_t width = 4;
  int present = kAll;
  int shared_by_heads = 0;
  int shared_by_rows = 0;
  int shifted = 0;  // by one element
  int padded = 0;   // by one element after each row
  double negative_slope = 0.25;
  bool edge_multiplies = false;
  bool slope_only = false;
};

DType wide(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

double element(DType dtype, const void* data, int64_t offset) {
  return visit_floating(
      dtype, [&]<class T>() -> double { return widen(static_cast<const T*>(data)[offset]); });
}

int64_t through(const IndexArray& permutation, int64_t position) {
  return permutation.present() ? permutation[position] : position;
}

double term_of(const GSpmm& problem, int64_t row, int64_t position, int64_t head, int64_t feature) {
  const int64_t column = problem.csr.col[position];
  const int64_t entry = through(problem.entries, position);
  const int64_t edge = through(problem.edges, entry);
  const auto read = [&](const DenseInput& rows, int64_t index, double absent) {
    if (rows.data == nullptr) return absent;
    return element(problem.dtype, rows.data, rows.offset(head, index) + feature);
  };
  const EntryOperands& factors = problem.factors;
  double term = read(factors.row, row, 1) * read(factors.column, column, 1);
  term *= read(factors.edge, edge, 1);
  if (problem.weights != nullptr) {
    term *= element(wide(problem.dtype), problem.weights, entry * problem.num_heads + head);
  }
  const auto& [z_row, z_column, z_edge] = problem.argument;
  if (z_row.data == nullptr && z_column.data == nullptr && z_edge.data == nullptr) return term;
  double z = read(z_row, row, 0) + read(z_column, column, 0);
  z = problem.edge_multiplies ? z * read(z_edge, edge, 1) : z + read(z_edge, edge, 0);
  return term * (z > 0 ? 1 : problem.negative_slope) * (problem.slope_only ? 1 : z);
}

Array result_of(const GSpmm& problem) {
  const Csr& csr = problem.csr;
  if (problem.target == Target::kWeights) {
    return {wide(problem.dtype), problem.out, csr.num_entries * problem.num_heads};
  }
  const int64_t length = problem.target == Target::kRows ? csr.num_rows : csr.num_entries;
  return {problem.dtype, problem.out, length * problem.num_heads * problem.width};
}

Numbers product_of(const GSpmm& problem) {
  const Csr& csr = problem.csr;
  const int64_t width = problem.width;
  Numbers out(result_of(problem).size);
  for (int64_t row = 0; row < csr.num_rows; ++row) {
    for (int64_t position = csr.rowptr[row]; position < csr.rowptr[row + 1]; ++position) {
      const int64_t entry = through(problem.entries, position);
      const int64_t line = problem.target == Target::kRows ? row : through(problem.edges, entry);
      for (int64_t i = 0; i < problem.num_heads * width; ++i) {
        const int64_t at = problem.target == Target::kWeights
                               ? entry * problem.num_heads + i / width
                               : line * problem.num_heads * width + i;
        out[at] += term_of(problem, row, position, i / width, i % width);
      }
    }
  }
  return out;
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

class MessageTest : public KernelTest {
 protected:
  Indices random_order(int64_t size) { return stable_order(random_indices(size, 1 << 30)); }

  // It ends with its last element, so that AddressSanitizer sees any read past that. Empty tensors
  // have no data, as in the operators.
  DenseInput operand(const Options& options, int which, int64_t num_rows) {
    const auto is = [&](int set) { return (set & which) != 0 ? 1 : 0; };
    const int64_t width = options.width;
    if (is(options.present) == 0 || num_rows * options.num_heads * width == 0) return {};
    const int64_t row_size = is(options.shared_by_heads) != 0 ? width : options.num_heads * width;
    const int64_t row_stride = is(options.shared_by_rows) != 0 ? 0 : row_size + is(options.padded);
    const Numbers numbers = random_numbers((num_rows - 1) * row_stride + row_size);
    return {upload(options.dtype, numbers, is(options.shifted)).data,
            is(options.shared_by_heads) != 0 ? 0 : width, row_stride};
  }

  IndexArray order(const Options& options, int which, int64_t size, const char* name) {
    return (options.present & which) != 0 ? upload(random_order(size), name) : IndexArray{};
  }

  void* output(DType dtype, int64_t size) { return size == 0 ? nullptr : empty(dtype, size).data; }

  Pattern small_pattern() { return random_pattern({0, 3, 1, 0, 9, 2, 0}, 5); }

  // Rows around the lengths where kernels cut them.
  Pattern hub_pattern() { return random_pattern({0, 129, 4400, 2, 256, 257, 0, 128, 1, 0}, 40); }

  // `make(pattern)` gives a problem that reads `edges`.
  template <class Make>
  void check_bad_indices(const Make& make) {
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

  IndexArray with(Indices indices, int64_t position, int64_t value, const char* name) {
    indices[position] = value;
    return upload(indices, name);
  }
};

class GSpmmTest : public MessageTest {
 protected:
  GSpmm problem_of(const Pattern& pattern, const Options& options, Target target) {
    const int64_t count = pattern.num_entries();
    const auto operands = [&](int row, int column, int edge) {
      return EntryOperands{operand(options, row, pattern.num_rows()),
                           operand(options, column, pattern.num_cols),
                           operand(options, edge, count)};
    };
    GSpmm problem{.dtype = options.dtype,
                  .csr = upload(pattern),
                  .entries = order(options, kEntryOrder, count, "entries"),
                  .edges = order(options, kEdgeOrder, count, "edges"),
                  .factors = operands(kRow, kColumn, kEdge),
                  .argument = operands(kZRow, kZColumn, kZEdge),
                  .negative_slope = options.negative_slope,
                  .edge_multiplies = options.edge_multiplies,
                  .slope_only = options.slope_only,
                  .num_heads = options.num_heads,
                  .width = options.width,
                  .target = target};
    if ((options.present & kWeights) != 0 && count * options.num_heads > 0) {
      problem.weights = upload(wide(options.dtype), random_numbers(count * options.num_heads)).data;
    }
    const Array result = result_of(problem);
    problem.out = output(result.dtype, result.size);
    return problem;
  }

  void check(const Pattern& pattern, const Options& options, Target target) {
    const GSpmm problem = problem_of(pattern, options, target);
    run(problem);
    EXPECT_TRUE(matches(result_of(problem), product_of(problem), 0))
        << "target " << static_cast<int>(target) << ", dtype " << static_cast<int>(options.dtype)
        << ", heads " << options.num_heads << ", width " << options.width << ", present "
        << options.present;
  }

  void check(const Pattern& pattern, const Options& options) {
    for (const Target target : kTargets) check(pattern, options, target);
  }
};

TEST_P(GSpmmTest, EverySetOfOperands) {
  const Pattern pattern = small_pattern();
  for (int present = 0; present <= kAll; ++present) {
    check(pattern, {.present = present}, kTargets[present % 3]);
  }
}

TEST_P(GSpmmTest, EveryActivation) {
  const Pattern pattern = small_pattern();
  for (const double slope : {0.0, 0.25, -2.0}) {
    for (const int argument : {kZEdge, kZColumn, kZColumn | kZEdge, kZRow | kZColumn | kZEdge}) {
      for (const int flags : {0, 1, 2, 3}) {
        check(pattern, {.present = kColumn | argument,
                        .negative_slope = slope,
                        .edge_multiplies = flags % 2 == 1,
                        .slope_only = flags / 2 == 1});
      }
    }
  }
}

TEST_P(GSpmmTest, EveryTypeAndWidth) {
  const Pattern pattern = small_pattern();
  for (const DType dtype : kFloatingTypes) {
    for (const int64_t width : {0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 128, 132}) {
      check(pattern, {.dtype = dtype, .width = width});
    }
  }
}

TEST_P(GSpmmTest, AnyNumberOfHeads) {
  indices_are_64_bit = false;
  const Pattern pattern = small_pattern();
  for (const int64_t heads : {0, 1, 3, 4, 5, 9}) {
    for (const int64_t width : {1, 3, 16, 20}) check(pattern, {.num_heads = heads, .width = width});
  }
}

TEST_P(GSpmmTest, AnyLayoutOfEachOperand) {
  const Pattern pattern = small_pattern();
  for (const int which : {kRow, kColumn, kEdge, kZRow, kZColumn, kZEdge, kAll}) {
    const DType dtype = kFloatingTypes[which % 7 % 4];
    check(pattern, {.dtype = dtype, .num_heads = 5, .width = 20, .shared_by_heads = which});
    check(pattern, {.dtype = dtype, .width = 8, .shared_by_rows = which});
    check(pattern, {.dtype = dtype, .width = 8, .shifted = which});
    check(pattern, {.dtype = dtype, .width = 8, .padded = which});
  }
}

TEST_P(GSpmmTest, LongRows) {
  check(hub_pattern(), {.dtype = DType::kFloat64, .num_heads = 5, .width = 2});
  check(hub_pattern(), {.dtype = DType::kBFloat16, .present = kColumn | kZEdge | kEdgeOrder});
  indices_are_64_bit = false;
  check(skewed_pattern(), {.num_heads = 1, .width = 3, .present = kRow | kEdge | kWeights});
  check(random_pattern({300, 1}, 3), {.dtype = DType::kFloat16, .num_heads = 1, .width = 132});
}

// The CPU prefetches operands of this size, and writes such edges past its caches.
TEST_P(GSpmmTest, LargeOperands) {
  check(random_pattern({1000, 0, 30}, 100),
        {.dtype = DType::kFloat64,
         .num_heads = 2,
         .width = 512,
         .present = kColumn | kZEdge | kWeights | kEntryOrder | kEdgeOrder},
        Target::kEdges);
}

TEST_P(GSpmmTest, EmptyPatterns) {
  for (const Pattern& pattern : {Pattern{}, Pattern{{0}, {}, 3}, Pattern{{0, 0, 0}, {}, 0}}) {
    check(pattern, {});
    check(pattern, {.present = kEdge | kZEdge});
  }
}

TEST_P(GSpmmTest, OnlyAClosedReluHidesInfinityAndNan) {
  const Options options{.num_heads = 1, .width = 1, .present = 0, .negative_slope = 0};
  for (const Target target : kTargets) {
    GSpmm problem = problem_of({{0, 1, 2, 3, 4, 5}, {0, 0, 0, 0, 0}, 1}, options, target);
    problem.factors.edge = {upload(options.dtype, {HUGE_VAL, NAN, 1, HUGE_VAL, 1}).data, 1, 1};
    problem.argument.edge = {upload(options.dtype, {0, -1, -HUGE_VAL, 1, NAN}).data, 1, 1};
    run(problem);
    EXPECT_TRUE(matches(result_of(problem), {0, 0, 0, HUGE_VAL, NAN}, 0));
  }
}

TEST_P(GSpmmTest, BadIndicesAreReported) {
  for (const Target target : kTargets) {
    for (const int present : {kAll, kAll & ~kEntryOrder}) {
      const Options options{.num_heads = 1, .present = present};
      check_bad_indices(
          [&](const Pattern& pattern) { return problem_of(pattern, options, target); });
    }
    GSpmm problem = problem_of(small_pattern(), {}, target);
    for (const int64_t value : {int64_t{-1}, int64_t{15}, INT64_MIN}) {
      problem.entries = with(random_order(15), 14, value, "entries");
      EXPECT_THAT(fault_of(problem), StartsWith("entries[14] is " + std::to_string(value)));
    }
  }
}

FS_KERNEL_SUITE(GSpmmTest);

class MessageArgmaxTest : public MessageTest {
 protected:
  MessageArgmax problem_of(const Pattern& pattern, Options options, bool largest = true) {
    options.num_heads = 1;
    return {
        .dtype = options.dtype,
        .csr = upload(pattern),
        .edges = order(options, kEdgeOrder, pattern.num_entries(), "edges"),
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
  check_bad_indices([&](const Pattern& pattern) { return problem_of(pattern, {.width = 2}); });
}

FS_KERNEL_SUITE(MessageArgmaxTest);

}  // namespace
}  // namespace fastsparse::test
