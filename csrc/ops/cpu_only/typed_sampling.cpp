// The samplers of graphs with types of nodes and edges.
#include <tuple>

#include "ops/cpu_only/ids.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

using cpu::Ids;
using Tensors = std::vector<Tensor>;
using TypedResult = std::tuple<Tensors, Tensors, Tensors, Tensors>;

constexpr const char* kNeighborSample = "neighbor_sample";

// `ends` has the row type and the column type of each relation. The matrices are stored by target,
// so messages use the names that callers know: colptr and row.
cpu::TypedGraph typed_graph(Call& call, const Tensors& rowptr, const Tensors& col, const Ids& ends,
                            const Ids& num_nodes, const Tensors& seeds) {
  call.require(col.size() == rowptr.size() && ends.size() == 2 * col.size() &&
                   seeds.size() == num_nodes.size(),
               "the lists that describe the graph differ in length");
  cpu::TypedGraph graph;
  for (size_t type = 0; type < seeds.size(); ++type) {
    call.require_size(num_nodes[type], "the number of nodes");
    graph.types.push_back({num_nodes[type], call.indices(seeds[type], "input_node")});
  }
  for (const int64_t type : ends) {
    call.require(in_range(type, std::ssize(seeds)), "there is no node type ", type);
  }
  for (size_t i = 0; i < col.size(); ++i) {
    const IndexArray sources = call.indices(col[i], "row");
    Csr csr = call.segments(rowptr[i], "colptr", sources.size, true);
    csr.col = sources;
    csr.num_cols = num_nodes[ends[2 * i + 1]];
    graph.relations.push_back({csr, ends[2 * i], ends[2 * i + 1]});
  }
  return graph;
}

// Cuts a list into one run of `width` for each hop.
std::vector<Ids> by_hop(const Call& call, const Ids& counts, int64_t width) {
  call.require(width > 0 ? std::ssize(counts) % width == 0 : counts.empty(),
               "the counts do not make up whole hops");
  std::vector<Ids> hops;
  for (auto hop = counts.begin(); hop != counts.end(); hop += width)
    hops.emplace_back(hop, hop + width);
  return hops;
}

TypedResult typed_result(Call& call, const cpu::TypedSample& sample) {
  TypedResult result;
  auto& [nodes, row, col, entry] = result;
  for (const Ids& ids : sample.nodes) nodes.push_back(to_tensor(call, ids));
  for (const cpu::Edges& edges : sample.edges) {
    row.push_back(to_tensor(call, edges.row));
    col.push_back(to_tensor(call, edges.col));
    entry.push_back(to_tensor(call, edges.entry));
  }
  return result;
}

// `tensors[i]` belongs to `owners[numbers[i]]`.
template <class Owner, class Attach>
void hand_out(const Call& call, const Ids& numbers, const Tensors& tensors,
              std::vector<Owner>& owners, const Attach& attach) {
  call.require(numbers.size() == tensors.size(),
               "a list of tensors and that of their owners differ in length");
  for (size_t i = 0; i < tensors.size(); ++i) {
    call.require(in_range(numbers[i], std::ssize(owners)), "there is no type ", numbers[i]);
    attach(owners[numbers[i]], tensors[i]);
  }
}

IndexArray times_of(Call& call, const Tensor& tensor, const char* name, int64_t count,
                    const char* items) {
  const IndexArray times = call.indices(tensor, name);
  call.require(times.size == count, name, " must hold one time for each of the ", count, items,
               ", but it has ", times.size);
  return times;
}

void add_node_times(Call& call, const Ids& types, const Tensors& times, cpu::TypedGraph& graph) {
  hand_out(call, types, times, graph.types, [&](cpu::NodeType& type, const Tensor& tensor) {
    type.times = times_of(call, tensor, "node_time", type.num_nodes, " nodes");
  });
}

cpu::TypedSample run_sampler(Call& call, const cpu::TypedGraph& graph,
                             const cpu::NeighborOptions& options, const Tensor& seed) {
  for (const cpu::NodeType& type : graph.types) {
    const bool has_times = type.times.present() || type.seed_times.present();
    call.require(!options.temporal || type.seeds.size == 0 || has_times,
                 "the input nodes have no node_time, and no seed_time");
  }
  cpu::Context context(kNeighborSample, call, torch_threads());
  return cpu::sample_neighbors(context, graph, options, seed_of(call, seed));
}

// As torch_sparse has it. Sampling is temporal if any type has times, and rows are in any order.
TypedResult sample_neighbors(const Tensors& rowptr, const Tensors& col, const Ids& ends,
                             const Ids& num_nodes, const Tensors& seeds, const Ids& fanouts,
                             const Ids& timed_types, const Tensors& times, bool replace,
                             bool induced, const Tensor& seed) {
  Call call(kNeighborSample, seed, "seed");
  cpu::TypedGraph graph = typed_graph(call, rowptr, col, ends, num_nodes, seeds);
  add_node_times(call, timed_types, times, graph);
  const bool temporal = !times.empty();
  call.require(!temporal || !induced, "temporal sampling must be directed");
  const cpu::NeighborOptions options{by_hop(call, fanouts, std::ssize(col)), replace, induced,
                                     temporal};
  return typed_result(call, run_sampler(call, graph, options, seed));
}

cpu::EdgeWeights weights_of(Call& call, const Tensor& tensor, int64_t count) {
  const bool is_double = tensor.scalar_type() == ScalarType::Double;
  call.require(is_double || tensor.scalar_type() == ScalarType::Float,
               "edge_weight must be float32 or float64");
  call.require(tensor.numel() == count, "edge_weight must hold one weight for each of the ", count,
               " edges, but it has ", tensor.numel());
  return {call.contiguous(tensor, "edge_weight"), is_double};
}

Tensor as_columns(Call& call, const Ids& first, const Ids& second) {
  Tensor tensor = call.empty({std::ssize(first), 2}, ScalarType::Long);
  auto* rows = static_cast<int64_t*>(tensor.mutable_data_ptr());
  for (size_t i = 0; i < first.size(); ++i) {
    rows[2 * i] = first[i];
    rows[2 * i + 1] = second[i];
  }
  return tensor;
}

// As pyg-lib has it. Rows ascend in time, and the counts of each hop follow the other results.
std::tuple<Tensors, Tensors, Tensors, Tensors, Tensor, Tensor> sample_hops(
    const Tensors& rowptr, const Tensors& col, const Ids& ends, const Ids& num_nodes,
    const Tensors& seeds, const Ids& fanouts, const Ids& timed_types, const Tensors& node_times,
    const Ids& timed_seeds, const Tensors& seed_times, const Ids& timed_relations,
    const Tensors& edge_times, const Ids& weighted_relations, const Tensors& weights, bool replace,
    bool disjoint, bool takes_latest, const Tensor& seed) {
  Call call(kNeighborSample, seed, "seed");
  cpu::TypedGraph graph = typed_graph(call, rowptr, col, ends, num_nodes, seeds);
  add_node_times(call, timed_types, node_times, graph);
  hand_out(call, timed_seeds, seed_times, graph.types,
           [&](cpu::NodeType& type, const Tensor& times) {
             type.seed_times = times_of(call, times, "seed_time", type.seeds.size, " seeds");
           });
  hand_out(call, timed_relations, edge_times, graph.relations,
           [&](cpu::Relation& relation, const Tensor& times) {
             relation.times =
                 times_of(call, times, "edge_time", relation.csr.num_entries, " edges");
           });
  hand_out(call, weighted_relations, weights, graph.relations,
           [&](cpu::Relation& relation, const Tensor& tensor) {
             relation.weights = weights_of(call, tensor, relation.csr.num_entries);
           });
  const bool temporal = !node_times.empty() || !edge_times.empty();
  call.require(node_times.empty() || edge_times.empty(), "give node_time or edge_time, not both");
  call.require(disjoint || !temporal, "temporal sampling needs disjoint=True");

  const cpu::NeighborOptions options{.fanouts = by_hop(call, fanouts, std::ssize(col)),
                                     .replace = replace,
                                     .temporal = temporal,
                                     .disjoint = disjoint,
                                     .rows_ascend_in_time = true,
                                     .takes_latest = takes_latest};
  cpu::TypedSample sample = run_sampler(call, graph, options, seed);
  Tensors in_trees;
  for (size_t type = 0; type < sample.trees.size(); ++type) {
    in_trees.push_back(as_columns(call, sample.trees[type], sample.nodes[type]));
  }
  if (disjoint) sample.nodes.clear();
  const auto [nodes, rows, cols, entries] = typed_result(call, sample);
  return {
      disjoint ? in_trees : nodes,        rows, cols, entries, to_tensor(call, sample.node_counts),
      to_tensor(call, sample.edge_counts)};
}

TypedResult sample_by_budget(const Tensors& rowptr, const Tensors& col, const Ids& ends,
                             const Ids& num_nodes, const Tensors& seeds, const Ids& counts,
                             const Tensor& seed) {
  constexpr const char* kName = "hgt_sample";
  Call call(kName, seed, "seed");
  const cpu::TypedGraph graph = typed_graph(call, rowptr, col, ends, num_nodes, seeds);
  const std::vector<Ids> hops = by_hop(call, counts, std::ssize(seeds));
  return typed_result(call, cpu::sample_by_budget(graph, hops, seed_of(call, seed), {kName}));
}

const Operators kOperators{
    define<&sample_neighbors>(
        "_sample_neighbors",
        "(Tensor[] rowptr, Tensor[] col, int[] ends, int[] num_nodes, Tensor[] seeds, "
        "int[] fanouts, int[] timed_types, Tensor[] times, bool replace, bool induced, "
        "Tensor seed) -> (Tensor[], Tensor[], Tensor[], Tensor[])"),
    define<&sample_by_budget>(
        "_sample_by_budget",
        "(Tensor[] rowptr, Tensor[] col, int[] ends, int[] num_nodes, Tensor[] seeds, "
        "int[] counts, Tensor seed) -> (Tensor[], Tensor[], Tensor[], Tensor[])"),
    define<&sample_hops>(
        "_sample_hops",
        "(Tensor[] rowptr, Tensor[] col, int[] ends, int[] num_nodes, Tensor[] seeds, "
        "int[] fanouts, int[] timed_types, Tensor[] node_times, int[] timed_seeds, "
        "Tensor[] seed_times, int[] timed_relations, Tensor[] edge_times, "
        "int[] weighted_relations, Tensor[] weights, bool replace, bool disjoint, "
        "bool takes_latest, Tensor seed) -> (Tensor[], Tensor[], Tensor[], Tensor[], Tensor, "
        "Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
