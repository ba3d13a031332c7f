// The samplers whose results have no size known in advance. They exist only on the CPU, and all but
// `sample_neighbors` run on the calling thread alone.
//
// A node's neighbours are the columns in its row. A negative fan-out takes all of them.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fault.h"
#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

using Ids = std::vector<int64_t>;

// With one thread, a fault can be thrown where it is met.
struct ThrowingFaults {
  const char* operator_name = nullptr;

  [[noreturn, gnu::cold, gnu::noinline]] void report(const Fault& fault) const {
    raise(operator_name, fault);
  }
};

// Edges between sampled nodes, which are named by their positions in the sample.
struct Edges {
  Ids row;
  Ids col;
  Ids entry;  // in the matrix that was sampled

  int64_t size() const { return std::ssize(entry); }
};

struct EdgeWeights {
  const void* data = nullptr;  // float32 or float64
  bool is_double = false;

  bool present() const { return data != nullptr; }
  double operator[](int64_t entry) const {
    return is_double ? static_cast<const double*>(data)[entry]
                     : static_cast<const float*>(data)[entry];
  }
};

// The edges from the nodes of one type to their neighbours of another.
struct Relation {
  Csr csr;
  int64_t row_type = 0;
  int64_t col_type = 0;
  IndexArray times;  // optional, as are the weights; one for each entry
  EdgeWeights weights;
};

struct NodeType {
  int64_t num_nodes = 0;  // or any bound on them; the `num_cols` of the relations that lead here
  IndexArray seeds;
  IndexArray times;       // optional; one for each of `num_nodes`
  IndexArray seed_times;  // optional; they take the place of the seeds' own
};

struct TypedGraph {
  std::vector<NodeType> types;
  std::vector<Relation> relations;
};

struct TypedSample {
  std::vector<Ids> nodes;    // for each type, seeds first
  std::vector<Edges> edges;  // for each relation
  // Only `sample_neighbors` fills these.
  std::vector<Ids> trees;  // of each node, if the sample has trees
  Ids node_counts;         // (hops + 1, types)
  Ids edge_counts;         // (hops, relations)
};

struct NeighborOptions {
  std::vector<Ids> fanouts;  // for each hop, one for each relation
  bool replace = false;
  // Return every edge between the sampled nodes, not only those that were followed.
  bool induced = false;
  // Follow only what is no later than the seed, which must have a time. Implies `disjoint`.
  bool temporal = false;
  // Give each seed a tree of its own. Excludes `induced`.
  bool disjoint = false;
  // Needed by `takes_latest`, and by weights beside times.
  bool rows_ascend_in_time = false;
  bool takes_latest = false;

  bool has_trees() const { return temporal || disjoint; }
};

// Each hop samples the neighbours of the nodes that the one before found.
TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, int64_t seed);

// The sampler of the Heterogeneous Graph Transformer. `counts` has, for each hop, the number of
// nodes of each type to add.
TypedSample sample_by_budget(const TypedGraph& graph, const std::vector<Ids>& counts, int64_t seed,
                             ThrowingFaults faults);

// A matrix whose column c is the node `nodes[c]`.
struct Block {
  Ids rowptr{0};
  Ids col;
  Ids nodes;
  Ids entry;
};

struct HopOptions {
  int64_t fanout = -1;
  bool replace = false;
  bool sorts_columns = false;
};

// One row for each seed. The seeds are the first nodes; an edge to a repeated one finds the last.
Block sample_hop(const Csr& csr, const IndexArray& seeds, const HopOptions& options, int64_t seed,
                 ThrowingFaults faults);

// One diagonal block for each seed: the subgraph among the nodes sampled around it, in ascending
// order. A row with no more entries than the fan-out is taken whole, even with `replace`.
struct EgoNetworks {
  Block blocks;
  Ids block_pointers{0};
  Ids roots;  // where each seed is among the nodes
};

EgoNetworks sample_ego_networks(const Csr& csr, const IndexArray& seeds, int64_t depth,
                                int64_t fanout, bool replace, int64_t seed, ThrowingFaults faults);

// Every edge among `nodes`. An edge to a repeated node finds the last.
Edges induced_subgraph(const Csr& csr, const IndexArray& nodes, ThrowingFaults faults);

// Numbers `seeds`, then the rest of `col` in order of appearance. Fills a block's `col` and
// `nodes`.
Block relabel(const IndexArray& col, const IndexArray& seeds, ThrowingFaults faults);

}  // namespace fastsparse::cpu
