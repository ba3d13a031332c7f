#include "cpu/sampling/prefetch.h"
#include "cpu/sampling/steps.h"

namespace fastsparse::cpu {
namespace {

// A temporal sample numbers pairs of a node and a tree, as node * num_trees + tree. Any other
// sample is one tree.
class NeighborSampler {
 public:
  NeighborSampler(const TypedGraph& graph, const NeighborOptions& options, int64_t seed,
                  ThrowingFaults faults)
      : graph_(graph),
        options_(options),
        faults_(faults),
        picker_(seed),
        edges_(graph.relations.size()) {
    if (options.temporal) {
      int64_t num_seeds = 0;
      for (const NodeType& type : graph.types) num_seeds += type.seeds.size;
      num_trees_ = greater<int64_t>(num_seeds, 1);
    }
    for (const NodeType& type : graph.types) add_seeds(type);
  }

  TypedSample sample() && {
    std::vector<Span> frontiers(graph_.types.size());
    for (const Ids& fanouts : options_.fanouts) {
      for (size_t type = 0; type < frontiers.size(); ++type) {
        frontiers[type] = {frontiers[type].end, numberings_[type].size()};
      }
      for (size_t i = 0; i < edges_.size(); ++i) {
        const Relation& relation = graph_.relations[i];
        if (fanouts[i] == 0 || relation.csr.num_entries == 0) continue;
        follow(relation, frontiers[relation.row_type], fanouts[i], edges_[i]);
      }
    }
    if (options_.induced) induce();
    TypedSample sample{.edges = std::move(edges_)};
    for (Numbering& numbering : numberings_) {
      Ids& nodes = sample.nodes.emplace_back(numbering.take_nodes());
      if (!options_.temporal) continue;
      for (int64_t& node : nodes) node /= num_trees_;
    }
    return sample;
  }

 private:
  int64_t bound_of(const NodeType& type) const {
    return lesser(type.num_nodes, INT64_MAX / num_trees_);
  }

  void add_seeds(const NodeType& type) {
    Ids seeds = checked_ids(type.seeds, bound_of(type), faults_);
    if (options_.temporal) {
      for (int64_t& seed : seeds) {
        deadlines_.push_back(type.times[seed]);
        seed = seed * num_trees_ + std::ssize(deadlines_) - 1;
      }
    }
    numberings_.emplace_back(bound_of(type) * num_trees_, std::move(seeds),
                             Numbering::Repeats::kFirst);
  }

  void follow(const Relation& relation, Span frontier, int64_t fanout, Edges& edges) {
    const NodeType& target = graph_.types[relation.col_type];
    Csr csr = relation.csr;
    csr.num_cols = bound_of(target);
    const Ids& rows = numberings_[relation.row_type].nodes();
    const int64_t first = edges.size();
    if (options_.replace) require_room_for_draws(frontier.size(), fanout, faults_);
    for (int64_t row = frontier.begin; row < frontier.end; ++row) {
      if (options_.temporal) {
        pick_in_time(csr, target.times, rows[row], row, fanout, edges.entry);
      } else {
        prefetch(csr.rowptr, rows[lesser(row + kPrefetchDistance, frontier.end - 1)]);
        picker_.pick(entries_of(csr, rows[row], row, faults_), fanout, options_.replace,
                     edges.entry);
      }
      edges.row.resize(edges.entry.size(), row);
    }
    read_columns(csr, edges.entry, edges.col, faults_);
    if (options_.temporal) {
      for (int64_t i = first; i < edges.size(); ++i) {
        edges.col[i] = edges.col[i] * num_trees_ + rows[edges.row[i]] % num_trees_;
      }
    }
    numberings_[relation.col_type].add_all(std::span(edges.col).subspan(first));
  }

  void pick_in_time(const Csr& csr, const IndexArray& times, int64_t pair, int64_t row,
                    int64_t fanout, Ids& picked) {
    const Span span = entries_of(csr, pair / num_trees_, row, faults_);
    if (!times.present()) {
      picker_.pick(span, fanout, options_.replace, picked);
      return;
    }
    const int64_t deadline = deadlines_[pair % num_trees_];
    in_time_.resize(span.size());
    int64_t count = 0;
    for (int64_t entry = span.begin; entry < span.end; ++entry) {
      in_time_[count] = entry;
      count += times[checked_index(csr.col, entry, csr.num_cols, faults_)] <= deadline ? 1 : 0;
    }
    const size_t before = picked.size();
    picker_.pick({0, count}, fanout, options_.replace, picked);
    for (int64_t& position : std::span(picked).subspan(before)) position = in_time_[position];
  }

  void induce() {
    for (size_t i = 0; i < edges_.size(); ++i) {
      const Relation& relation = graph_.relations[i];
      if (relation.csr.num_entries == 0) continue;
      edges_[i] = {};
      add_induced_edges(relation.csr, numberings_[relation.row_type].nodes(),
                        numberings_[relation.col_type], edges_[i], faults_);
    }
  }

  const TypedGraph& graph_;
  const NeighborOptions& options_;
  ThrowingFaults faults_;
  Picker picker_;
  std::vector<Numbering> numberings_;
  std::vector<Edges> edges_;
  int64_t num_trees_ = 1;
  Ids deadlines_;  // the time of each tree's seed
  Ids in_time_;
};

}  // namespace

TypedSample sample_neighbors(const TypedGraph& graph, const NeighborOptions& options, int64_t seed,
                             ThrowingFaults faults) {
  return NeighborSampler(graph, options, seed, faults).sample();
}

}  // namespace fastsparse::cpu
