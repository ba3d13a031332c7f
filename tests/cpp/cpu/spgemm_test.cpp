// Sparse times sparse on the CPU.
#include "cpu/matrix/spgemm.h"

#include <gtest/gtest.h>

#include <map>

#include "host_patterns.h"

namespace fastsparse::test {
namespace {

using cpu::ProductValues;
using Triple = std::array<Numbers, 3>;

constexpr cpu::Threads kThreeWorkers{3, [](int num_workers, const cpu::Threads::Work& work) {
                                       std::vector<std::thread> threads;
                                       threads.reserve(num_workers);
                                       for (int worker = 0; worker < num_workers; ++worker)
                                         threads.emplace_back(work, worker);
                                       for (std::thread& thread : threads) thread.join();
                                     }};

// Calls body(cell, left entry, right entry) for every multiplication.
template <class Body>
void for_each_term(const Pattern& left, const Pattern& right, const Body& body) {
  const Indices rows = left.rows();
  for (int64_t a = 0; a < left.num_entries(); ++a) {
    for (int64_t b = right.rowptr[left.col[a]]; b < right.rowptr[left.col[a] + 1]; ++b) {
      body(std::pair{rows[a], right.col[b]}, a, b);
    }
  }
}

class SpgemmTest : public ::testing::TestWithParam<bool> {
 protected:
  Pattern pattern_of(const Pattern& left, const Pattern& right) {
    cpu::Context context("test", scratch, kThreeWorkers);
    Pattern product{Indices(left.num_rows() + 1), {}, right.num_cols};
    cpu::count_product(context, inputs.view(left), inputs.view(right), INT64_MAX,
                       product.rowptr.data());
    const IndexOutput col = inputs.empty(product.rowptr.back());
    cpu::list_product(context, inputs.view(left), inputs.view(right), product.rowptr.data(), col);
    product.col = col.visit([&](const auto* data) { return Indices(data, data + col.size); });
    return product;
  }

  Numbers gradient(const std::array<Pattern, 3>& patterns, const Triple& values, int wanted) {
    cpu::Context context("test", scratch, kThreeWorkers);
    Numbers out(values[wanted].size(), 99);
    cpu::spgemm_numeric(
        context, {{inputs.view(patterns[0]), inputs.view(patterns[1]), inputs.view(patterns[2])},
                  {values[0].data(), values[1].data(), values[2].data()},
                  static_cast<ProductValues::Matrix>(wanted),
                  DType::kFloat64,
                  out.data()});
    return out;
  }

  Triple values_for(const std::array<Pattern, 3>& patterns) {
    Triple values;
    for (int i = 0; i < 3; ++i) {
      const Indices whole = inputs.indices(patterns[i].num_entries(), 7);
      values[i].assign(whole.begin(), whole.end());
    }
    return values;
  }

  HostPatterns inputs{GetParam()};
  HeapScratch scratch{true};
};

TEST_P(SpgemmTest, MatchesASumOverEveryTerm) {
  for (const auto& [num_rows, num_cols] : {std::pair{0, 1}, {3, 1}, {50, 64}, {1500, 600000}}) {
    const Pattern left = inputs.pattern(num_rows, 70, 10);
    const Pattern right = inputs.pattern(70, num_cols, 12);
    std::map<std::pair<int64_t, int64_t>, int64_t> entry_of;
    for_each_term(left, right, [&](auto cell, int64_t, int64_t) { entry_of[cell]; });
    Indices rows;
    Indices cols;
    for (auto& [cell, entry] : entry_of) {
      entry = std::ssize(rows);
      rows.push_back(cell.first);
      cols.push_back(cell.second);
    }
    const std::array patterns{left, right, pattern_of(left, right)};
    ASSERT_EQ(patterns[2].rows(), rows);
    ASSERT_EQ(patterns[2].col, cols);

    const Triple values = values_for(patterns);
    Triple expected{Numbers(left.col.size()), Numbers(right.col.size()), Numbers(cols.size())};
    for_each_term(left, right, [&](auto cell, int64_t a, int64_t b) {
      const int64_t c = entry_of[cell];
      expected[0][a] += values[1][b] * values[2][c];
      expected[1][b] += values[0][a] * values[2][c];
      expected[2][c] += values[0][a] * values[1][b];
    });
    for (int wanted = 0; wanted < 3; ++wanted) {
      EXPECT_EQ(gradient(patterns, values, wanted), expected[wanted]);
    }
  }
}

TEST_P(SpgemmTest, StopsExactlyWhenTheEntriesPassTheLimit) {
  // Few columns make many duplicates, which must not count; many make long rows.
  for (const auto& [num_cols, row_length] : {std::pair{4, 30}, {64, 12}, {100000, 3000}}) {
    const Pattern left = inputs.pattern(20, 30, 10);
    const Pattern right = inputs.pattern(30, num_cols, row_length);
    const int64_t num_entries = pattern_of(left, right).num_entries();
    Indices rowptr(left.num_rows() + 1);
    cpu::Context context("test", scratch, kThreeWorkers);
    for (const int64_t limit : {int64_t{0}, num_entries / 2, num_entries - 1, num_entries}) {
      EXPECT_EQ(
          cpu::count_product(context, inputs.view(left), inputs.view(right), limit, rowptr.data()),
          limit == num_entries);
    }
  }
}

TEST_P(SpgemmTest, EveryPatternIsChecked) {
  const Pattern good{{0, 1, 2}, {1, 0}, 2};
  for (const Pattern& bad : {Pattern{{0, 1, 2}, {1, 2}, 2}, Pattern{{0, 3, 2}, {1, 0}, 2}}) {
    EXPECT_THROW(pattern_of(bad, good), std::logic_error);
    EXPECT_THROW(pattern_of(good, bad), std::logic_error);
    for (int matrix = 0; matrix < 3; ++matrix) {
      std::array patterns{good, good, good};
      patterns[matrix] = bad;
      EXPECT_THROW(gradient(patterns, values_for(patterns), matrix), std::logic_error);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(WideIndices, SpgemmTest, ::testing::Bool());

}  // namespace
}  // namespace fastsparse::test
