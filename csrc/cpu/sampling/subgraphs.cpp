// The samplers of one matrix.
#include <algorithm>
#include <tuple>
#include <utility>

#include "cpu/sampling/prefetch.h"
#include "cpu/sampling/steps.h"

namespace fastsparse::cpu {
namespace {

using Repeats = Numbering::Repeats;

// Orders each row by column. A short row is ordered by counting, for each entry, those that belong
// before it: that is quadratic, but has no branch to mispredict.
void sort_columns(Block& block) {
  constexpr int64_t kShortRow = 32;
  std::vector<std::pair<int64_t, int64_t>> row;
  for (size_t i = 0; i + 1 < block.rowptr.size(); ++i) {
    int64_t* col = block.col.data() + block.rowptr[i];
    int64_t* entry = block.entry.data() + block.rowptr[i];
    const int64_t length = block.rowptr[i + 1] - block.rowptr[i];
    if (std::is_sorted(col, col + length)) continue;
    row.resize(length);
    if (length <= kShortRow) {
      for (int64_t j = 0; j < length; ++j) {
        int64_t rank = 0;
        for (int64_t k = 0; k < length; ++k) rank += col[k] < col[j] + (k < j ? 1 : 0) ? 1 : 0;
        row[rank] = {col[j], entry[j]};
      }
    } else {
      for (int64_t j = 0; j < length; ++j) row[j] = {col[j], entry[j]};
      std::ranges::sort(row);
    }
    for (int64_t j = 0; j < length; ++j) std::tie(col[j], entry[j]) = row[j];
  }
}

// Draws multiply by the fan-out at each hop, however small the graph is.
constexpr int64_t kMostDrawsPerRoot = int64_t{1} << 26;

[[noreturn]] void refuse_draws(int64_t depth, int64_t fanout, ThrowingFaults faults) {
  raise(ErrorKind::kValue, faults.operator_name,
        "a depth of " + std::to_string(depth) + " with " + std::to_string(fanout) +
            " neighbours takes more than 2^26 draws for one node; lower either, or take all "
            "neighbours with -1");
}

// A node that is reached again draws again, unless its row is taken whole and has no more to give.
Ids nodes_around(const Csr& csr, int64_t root, int64_t depth, int64_t fanout, bool replace,
                 Picker& picker, ThrowingFaults faults) {
  const auto is_whole = [fanout](Span span) { return fanout < 0 || span.size() <= fanout; };
  Numbering reached(csr.num_rows, {root}, Repeats::kFirst);
  Ids frontier{root};
  Ids entries;
  int64_t draws = 0;
  for (int64_t hop = 0; hop < depth && !frontier.empty(); ++hop) {
    entries.clear();
    for (const int64_t node : frontier) {
      const Span span = checked_span(csr, node, faults);
      draws += is_whole(span) ? 0 : fanout;
      if (draws > kMostDrawsPerRoot) refuse_draws(depth, fanout, faults);
      picker.pick(span, is_whole(span) ? -1 : fanout, replace, entries);
    }
    frontier.clear();
    for (const int64_t entry : entries) {
      const int64_t node = checked_index(csr.col, entry, csr.num_rows, faults);
      const int64_t known = reached.size();
      const bool is_new = reached.add(node) == known;
      if (hop + 1 < depth && (is_new || !is_whole(checked_span(csr, node, faults)))) {
        frontier.push_back(node);
      }
    }
  }
  return reached.take_nodes();
}

}  // namespace

Block sample_hop(const Csr& csr, const IndexArray& seeds, const HopOptions& options, int64_t seed,
                 ThrowingFaults faults) {
  Numbering numbering(greater(csr.num_rows, csr.num_cols), checked_ids(seeds, csr.num_rows, faults),
                      Repeats::kLast);
  const Ids& rows = numbering.nodes();
  if (options.replace) require_room_for_draws(seeds.size, options.fanout, faults);
  Picker picker(seed);
  Block block;
  for (int64_t row = 0; row < seeds.size; ++row) {
    prefetch(csr.rowptr, rows[lesser(row + kPrefetchDistance, seeds.size - 1)]);
    picker.pick(checked_span(csr, rows[row], faults), options.fanout, options.replace, block.entry);
    block.rowptr.push_back(std::ssize(block.entry));
  }
  read_columns(csr, block.entry, block.col, faults);
  numbering.add_all(block.col);
  block.nodes = numbering.take_nodes();
  if (options.sorts_columns) sort_columns(block);
  return block;
}

EgoNetworks sample_ego_networks(const Csr& csr, const IndexArray& seeds, int64_t depth,
                                int64_t fanout, bool replace, int64_t seed, ThrowingFaults faults) {
  Picker picker(seed);
  EgoNetworks networks;
  Block& blocks = networks.blocks;
  Edges edges;
  for (const int64_t root : checked_ids(seeds, csr.num_rows, faults)) {
    Ids nodes = nodes_around(csr, root, depth, fanout, replace, picker, faults);
    std::ranges::sort(nodes);
    Numbering numbering(greater(csr.num_rows, csr.num_cols), nodes, Repeats::kFirst);
    const int64_t offset = std::ssize(blocks.nodes);
    int64_t edge = edges.size();
    add_induced_edges(csr, nodes, numbering, edges, faults);
    for (int64_t row = 0; row < std::ssize(nodes); ++row) {
      for (; edge < edges.size() && edges.row[edge] == row; ++edge) edges.col[edge] += offset;
      blocks.rowptr.push_back(edge);
    }
    blocks.nodes.insert(blocks.nodes.end(), nodes.begin(), nodes.end());
    networks.block_pointers.push_back(std::ssize(blocks.nodes));
    networks.roots.push_back(offset + numbering.find(root));
  }
  blocks.col = std::move(edges.col);
  blocks.entry = std::move(edges.entry);
  return networks;
}

Edges induced_subgraph(const Csr& csr, const IndexArray& nodes, ThrowingFaults faults) {
  Numbering numbering(greater(csr.num_rows, csr.num_cols), checked_ids(nodes, csr.num_rows, faults),
                      Repeats::kLast);
  Edges edges;
  add_induced_edges(csr, numbering.nodes(), numbering, edges, faults);
  return edges;
}

Block relabel(const IndexArray& col, const IndexArray& seeds, ThrowingFaults faults) {
  Numbering numbering(INT64_MAX, checked_ids(seeds, INT64_MAX, faults), Repeats::kLast);
  Block block{.col = checked_ids(col, INT64_MAX, faults)};
  numbering.add_all(block.col);
  block.nodes = numbering.take_nodes();
  return block;
}

}  // namespace fastsparse::cpu
