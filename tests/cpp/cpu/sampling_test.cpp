// The CPU samplers. Their distributions are tested from Python.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "cpu/sampling/steps.h"
#include "host_patterns.h"
#include "plain_cpu.h"

namespace fastsparse::test {
namespace {

using cpu::Numbering;
constexpr cpu::ThrowingFaults kFaults{"test"};

cpu::TypedSample neighbors_of(const cpu::TypedGraph& graph, const cpu::NeighborOptions& options) {
  HeapScratch scratch(true);
  cpu::Context context("test", scratch, plain_threads(3));
  return cpu::sample_neighbors(context, graph, options, 1);
}

// Disjoint trees over weighted rows whose times all tie, and so ascend.
cpu::TypedSample weighted_neighbors_of(cpu::TypedGraph graph, const std::vector<Indices>& hops,
                                       bool replace) {
  cpu::Relation& relation = graph.relations[0];
  std::vector<float> weights(relation.csr.num_entries);
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] = i % 7 == 0 ? 1e6F : static_cast<float>(i % 2);
  const Indices times(weights.size(), 1);
  relation.weights = {weights.data(), false};
  relation.times = relation.csr.col;
  relation.times.data = times.data();
  relation.times.is_64_bit = true;
  return neighbors_of(
      graph, {.fanouts = hops, .replace = replace, .temporal = true, .rows_ascend_in_time = true});
}

class SamplingTest : public ::testing::TestWithParam<bool> {
 protected:
  cpu::TypedGraph one_type(const Pattern& pattern, const Indices& seeds) {
    const Indices times = inputs.indices(pattern.num_cols, 4);
    return {{{pattern.num_cols, inputs.view(seeds, "seeds"), inputs.view(times, "times")}},
            {{inputs.view(pattern)}}};
  }

  static void expect_real(const Pattern& pattern, const Indices& nodes, const cpu::Edges& edges) {
    EXPECT_EQ(permuted(nodes, edges.row), permuted(pattern.rows(), edges.entry));
    EXPECT_EQ(permuted(nodes, edges.col), permuted(pattern.col, edges.entry));
  }

  static void expect_real(const Pattern& pattern, const cpu::Block& block) {
    expect_real(pattern, block.nodes,
                {Pattern{block.rowptr, block.col}.rows(), block.col, block.entry});
  }

  void run_every_sampler(const Pattern& pattern, const Indices& seeds, int which) {
    const cpu::TypedGraph graph = one_type(pattern, seeds);
    const Csr& csr = graph.relations[0].csr;
    const IndexArray& idx = graph.types[0].seeds;
    const std::vector<Indices> hops{{3}, {-1}};
    if (which < 3) neighbors_of(graph, {hops, false, which == 1, which == 2});
    if (which == 3) cpu::sample_by_budget(graph, hops, 1, kFaults);
    if (which == 4) cpu::sample_hop(csr, idx, {3, true, true}, 1, kFaults);
    if (which == 5) cpu::sample_ego_networks(csr, idx, 2, 3, false, 1, kFaults);
    if (which == 6) cpu::induced_subgraph(csr, idx, kFaults);
    if (which == 7) weighted_neighbors_of(graph, hops, false);
  }

  HostPatterns inputs{GetParam()};
};

TEST_P(SamplingTest, NumberingAgreesWithAMapAsItGrowsAndChangesForm) {
  for (const auto& [bound, likely] :
       {std::pair<int64_t, int64_t>{3, 3}, {20000, 20000}, {20000, 900}, {INT64_MAX, INT64_MAX}}) {
    Numbering numbering(likely, {2, 0, 2}, Numbering::Repeats::kLast);
    std::map<int64_t, int64_t> expected{{0, 1}, {2, 2}};
    for (const int64_t count : {0, 5, 300, 5000, 7, 150000}) {
      const Indices nodes = inputs.indices(count, bound);
      Indices numbers = nodes;
      numbering.add_all(numbers);
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_EQ(numbers[i], expected.try_emplace(nodes[i], expected.size() + 1).first->second);
      }
      EXPECT_EQ(permuted(numbering.nodes(), numbers), nodes);
    }
  }
}

TEST_P(SamplingTest, PicksAreDistinctAndInsideTheSpan) {
  cpu::Picker picker(3);
  for (const int64_t size : {0, 1, 64, 65, 1000, 9}) {
    for (const int64_t count : {0, 1, 8, 64, 999}) {
      Indices picked;
      picker.pick({5, 5 + size}, count, false, picked);
      EXPECT_EQ(std::ssize(std::set(picked.begin(), picked.end())), std::min(size, count));
      for (const int64_t position : picked) EXPECT_TRUE(in_range(position - 5, size));
    }
  }
}

TEST_P(SamplingTest, EverySampledEdgeIsInTheGraph) {
  for (const int64_t size : {1, 40, 5000}) {
    const Pattern pattern = inputs.pattern(size, size, size == 40 ? 120 : 9);
    const cpu::TypedGraph graph = one_type(pattern, inputs.indices(12, size));
    const Csr& csr = graph.relations[0].csr;
    const IndexArray& seeds = graph.types[0].seeds;
    for (const int64_t fanout : {-1, 0, 4, 40}) {
      const bool replace = fanout == 40;
      const std::vector<Indices> hops{{fanout}, {2}};
      for (const cpu::TypedSample& sample :
           {neighbors_of(graph, {hops, replace}), neighbors_of(graph, {hops, replace, true}),
            neighbors_of(graph, {hops, replace, false, true}),
            weighted_neighbors_of(graph, hops, replace),
            cpu::sample_by_budget(graph, hops, 1, kFaults)}) {
        expect_real(pattern, sample.nodes[0], sample.edges[0]);
      }
      expect_real(pattern, cpu::sample_hop(csr, seeds, {fanout, replace, true}, 1, kFaults));
      expect_real(pattern,
                  cpu::sample_ego_networks(csr, seeds, 2, fanout, replace, 1, kFaults).blocks);
    }
    const cpu::Block relabelled = cpu::relabel(csr.col, seeds, kFaults);
    EXPECT_EQ(permuted(relabelled.nodes, relabelled.col), pattern.col);
    expect_real(pattern, relabelled.nodes,
                cpu::induced_subgraph(csr, inputs.view(relabelled.nodes, "nodes"), kFaults));
  }
}

// A sampler need not meet the bad index. The sanitizers show that it never follows one.
TEST_P(SamplingTest, CorruptGraphsRaiseOrAreSampledSafely) {
  for (int which = 0; which < 8; ++which) {
    int num_raised = 0;
    for (int trial = 0; trial < 100; ++trial) {
      try {
        run_every_sampler(inputs.corrupted(inputs.pattern(6, 6, 4)), inputs.indices(4, 6), which);
      } catch (const std::logic_error&) {
        ++num_raised;
      }
    }
    EXPECT_GT(num_raised, 20);
    for (const int64_t seed : {-1, 6}) {
      EXPECT_THROW(run_every_sampler(inputs.pattern(6, 6, 4), {seed}, which), std::out_of_range);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(WideIndices, SamplingTest, ::testing::Bool());

}  // namespace
}  // namespace fastsparse::test
