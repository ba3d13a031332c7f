// The samplers of one matrix.
#include <tuple>

#include "ops/cpu_only/ids.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

template <class... Parts>
auto to_tensors(Call& call, const Parts&... parts) {
  return std::tuple{to_tensor(call, parts)...};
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
