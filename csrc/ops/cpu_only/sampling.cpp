// The samplers of cpu/sampling/samplers.h. Their results are int64, whatever they were given.
#include <algorithm>
#include <tuple>

#include "cpu/sampling/samplers.h"
#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using cpu::Ids;
using Tensors = std::vector<Tensor>;
using TypedResult = std::tuple<Tensors, Tensors, Tensors, Tensors>;

Tensor to_tensor(Call& call, const Ids& ids) {
  Tensor tensor = call.empty({std::ssize(ids)}, ScalarType::Long);
  std::ranges::copy(ids, static_cast<int64_t*>(tensor.mutable_data_ptr()));
  return tensor;
}

template <class... Parts>
auto to_tensors(Call& call, const Parts&... parts) {
  return std::tuple{to_tensor(call, parts)...};
}

int64_t seed_of(Call& call, const Tensor& seed) {
  const IndexArray numbers = call.indices(seed, "seed");
  call.require(numbers.size == 1, "seed must hold one number");
  return numbers[0];
}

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

// Sampling is temporal if any type has times.
TypedResult sample_neighbors(const Tensors& rowptr, const Tensors& col, const Ids& ends,
                             const Ids& num_nodes, const Tensors& seeds, const Ids& fanouts,
                             const Ids& timed_types, const Tensors& times, bool replace,
                             bool induced, const Tensor& seed) {
  constexpr const char* kName = "neighbor_sample";
  Call call(kName, seed, "seed");
  cpu::TypedGraph graph = typed_graph(call, rowptr, col, ends, num_nodes, seeds);
  const bool temporal = !times.empty();
  call.require(times.size() == timed_types.size(), "times and timed_types differ in length");
  call.require(!temporal || !induced, "temporal sampling must be directed");
  for (size_t i = 0; i < times.size(); ++i) {
    call.require(in_range(timed_types[i], std::ssize(seeds)), "there is no node type ",
                 timed_types[i]);
    cpu::NodeType& type = graph.types[timed_types[i]];
    type.times = call.indices(times[i], "node_time");
    call.require(type.times.size == type.num_nodes, "node_time must hold one time for each node");
  }
  for (const cpu::NodeType& type : graph.types) {
    call.require(!temporal || type.seeds.size == 0 || type.times.present(),
                 "the input nodes have no node_time");
  }
  const cpu::NeighborOptions options{by_hop(call, fanouts, std::ssize(col)), replace, induced,
                                     temporal};
  return typed_result(call, cpu::sample_neighbors(graph, options, seed_of(call, seed), {kName}));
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

std::tuple<Tensor, Tensor, Tensor, Tensor> sample_adj(const Tensor& rowptr, const Tensor& col,
                                                      int64_t num_cols, const Tensor& idx,
                                                      int64_t fanout, bool replace,
                                                      const Tensor& seed) {
  constexpr const char* kName = "sample_adj";
  Call call(kName, col, "col");
  const cpu::Block block =
      cpu::sample_hop(call.csr(rowptr, col, num_cols), call.indices(idx, "idx"),
                      {fanout, replace, true}, seed_of(call, seed), {kName});
  return to_tensors(call, block.rowptr, block.col, block.nodes, block.entry);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> relabel_one_hop(const Tensor& rowptr, const Tensor& col,
                                                           int64_t num_cols, const Tensor& idx) {
  constexpr const char* kName = "relabel_one_hop";
  Call call(kName, col, "col");
  const cpu::Block block =
      cpu::sample_hop(call.csr(rowptr, col, num_cols), call.indices(idx, "idx"), {}, 0, {kName});
  return to_tensors(call, block.rowptr, block.col, block.nodes, block.entry);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> sample_ego_networks(
    const Tensor& rowptr, const Tensor& col, const Tensor& idx, int64_t depth, int64_t fanout,
    bool replace, const Tensor& seed) {
  constexpr const char* kName = "ego_k_hop_sample_adj";
  Call call(kName, col, "col");
  call.require_size(depth, "depth");
  Csr csr = call.csr(rowptr, col, 0);
  csr.num_cols = csr.num_rows;
  const auto [blocks, block_pointers, roots] = cpu::sample_ego_networks(
      csr, call.indices(idx, "idx"), depth, fanout, replace, seed_of(call, seed), {kName});
  return to_tensors(call, blocks.rowptr, blocks.col, blocks.nodes, blocks.entry, block_pointers,
                    roots);
}

std::tuple<Tensor, Tensor, Tensor> induced_subgraph(const Tensor& rowptr, const Tensor& col,
                                                    int64_t num_cols, const Tensor& idx) {
  constexpr const char* kName = "saint_subgraph";
  Call call(kName, col, "col");
  const cpu::Edges edges =
      cpu::induced_subgraph(call.csr(rowptr, col, num_cols), call.indices(idx, "idx"), {kName});
  return to_tensors(call, edges.row, edges.col, edges.entry);
}

std::tuple<Tensor, Tensor> relabel(const Tensor& col, const Tensor& idx) {
  constexpr const char* kName = "relabel";
  Call call(kName, col, "col");
  const cpu::Block block =
      cpu::relabel(call.indices(col, "col"), call.indices(idx, "idx"), {kName});
  return to_tensors(call, block.col, block.nodes);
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
    define<&sample_adj>(
        "_sample_adj",
        "(Tensor rowptr, Tensor col, int num_cols, Tensor idx, int fanout, bool replace, "
        "Tensor seed) -> (Tensor, Tensor, Tensor, Tensor)"),
    define<&relabel_one_hop>("_relabel_one_hop",
                             "(Tensor rowptr, Tensor col, int num_cols, Tensor idx) -> "
                             "(Tensor, Tensor, Tensor, Tensor)"),
    define<&sample_ego_networks>(
        "_sample_ego_networks",
        "(Tensor rowptr, Tensor col, Tensor idx, int depth, int fanout, bool replace, "
        "Tensor seed) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"),
    define<&induced_subgraph>(
        "_induced_subgraph",
        "(Tensor rowptr, Tensor col, int num_cols, Tensor idx) -> (Tensor, Tensor, Tensor)"),
    define<&relabel>("_relabel", "(Tensor col, Tensor idx) -> (Tensor, Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
