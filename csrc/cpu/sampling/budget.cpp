// HGSampling, from "Heterogeneous Graph Transformer" (Hu, Dong, Wang and Sun, 2020).
#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/sampling/steps.h"

namespace fastsparse::cpu {
namespace {

// No more neighbours of a node than this are looked at, as in torch_sparse.
constexpr int64_t kMostNeighbors = 50;

// The nodes of one type: those in the sample, and those next to it with the budget of each.
struct Pool {
  Numbering sampled;
  Numbering candidates;
  std::vector<double> budgets;
  int64_t num_spent = 0;  // the sampled nodes that have given their neighbours a budget
};

// Each newly sampled node shares one unit among its neighbours.
void spend(const Csr& csr, const Pool& from, Pool& to, Picker& picker, ThrowingFaults faults) {
  Ids entries;
  std::vector<double> shares;
  for (int64_t row = from.num_spent; row < from.sampled.size(); ++row) {
    const Span span = entries_of(csr, from.sampled.nodes()[row], row, faults);
    if (span.size() == 0) continue;
    picker.pick(span, kMostNeighbors, false, entries);
    shares.resize(entries.size(), 1.0 / static_cast<double>(entries.size() - shares.size()));
  }
  Ids neighbors;
  read_columns(csr, entries, neighbors, faults);
  to.candidates.add_all(neighbors);
  to.budgets.resize(to.candidates.size());
  for (size_t i = 0; i < neighbors.size(); ++i) to.budgets[neighbors[i]] += shares[i];
}

// Draws without replacement, in proportion to the squared budget: the first `count` of exponential
// clocks that run at those rates.
void draw(Pool& pool, int64_t count, Random& random) {
  if (count == 0) return;
  std::vector<std::pair<double, int64_t>> clocks;
  for (int64_t i = 0; i < pool.candidates.size(); ++i) {
    const int64_t node = pool.candidates.nodes()[i];
    if (pool.sampled.find(node) != kNoIndex) continue;
    clocks.emplace_back(-std::log(random.fraction()) / (pool.budgets[i] * pool.budgets[i]), node);
  }
  if (0 < count && count < std::ssize(clocks)) {
    std::ranges::nth_element(clocks, clocks.begin() + count);
    clocks.resize(count);
    std::ranges::sort(clocks);
  }
  for (const auto& [time, node] : clocks) pool.sampled.add(node);
}

Edges edges_between(const Csr& csr, const Ids& rows, const Numbering& columns, Picker& picker,
                    ThrowingFaults faults) {
  Edges edges;
  Ids entries;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    entries.clear();
    picker.pick(entries_of(csr, rows[row], row, faults), kMostNeighbors, false, entries);
    for (const int64_t entry : entries) {
      const int64_t number = columns.find(checked_index(csr.col, entry, csr.num_cols, faults));
      if (number == kNoIndex) continue;
      edges.col.push_back(number);
      edges.entry.push_back(entry);
    }
    edges.row.resize(edges.entry.size(), row);
  }
  return edges;
}

}  // namespace

TypedSample sample_by_budget(const TypedGraph& graph, const std::vector<Ids>& counts, int64_t seed,
                             ThrowingFaults faults) {
  constexpr auto kRepeats = Numbering::Repeats::kLast;
  Picker picker(seed);
  std::vector<Pool> pools;
  pools.reserve(graph.types.size());
  for (const NodeType& type : graph.types) {
    pools.push_back({{type.num_nodes, checked_ids(type.seeds, type.num_nodes, faults), kRepeats},
                     {type.num_nodes, {}, kRepeats}});
  }
  for (const Ids& count_of_type : counts) {
    for (const Relation& relation : graph.relations) {
      if (relation.csr.num_entries == 0) continue;
      spend(relation.csr, pools[relation.row_type], pools[relation.col_type], picker, faults);
    }
    for (size_t type = 0; type < pools.size(); ++type) {
      pools[type].num_spent = pools[type].sampled.size();
      draw(pools[type], count_of_type[type], picker.random());
    }
  }
  TypedSample sample;
  for (const Relation& relation : graph.relations) {
    Edges& edges = sample.edges.emplace_back();
    if (relation.csr.num_entries == 0) continue;
    edges = edges_between(relation.csr, pools[relation.row_type].sampled.nodes(),
                          pools[relation.col_type].sampled, picker, faults);
  }
  for (Pool& pool : pools) sample.nodes.push_back(pool.sampled.take_nodes());
  return sample;
}

}  // namespace fastsparse::cpu
