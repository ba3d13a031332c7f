#include <bit>

#include "cpu/sampling/expansion.h"
#include "cpu/sampling/steps.h"

namespace fastsparse::cpu {
namespace {

class NeighborSampler {
 public:
  NeighborSampler(Context& context, const TypedGraph& graph, const NeighborOptions& options,
                  int64_t seed)
      : context_(context),
        graph_(graph),
        options_(options),
        faults_{context.operator_name()},
        seed_(seed) {
    if (options.has_trees()) {
      uint64_t num_seeds = 0;
      for (const NodeType& type : graph.types) num_seeds += type.seeds.size;
      keys_.bits = static_cast<int>(std::bit_width(greater<uint64_t>(num_seeds, 1) - 1));
    }
    for (int64_t type = 0; type < std::ssize(graph.types); ++type) add_seeds(type);
    sample_.edges.resize(graph.relations.size());
  }

  TypedSample sample() && {
    std::vector<Span> frontiers(graph_.types.size());
    advance(frontiers);
    for (const Ids& fanouts : options_.fanouts) {
      for (size_t i = 0; i < graph_.relations.size(); ++i) {
        const Relation& relation = graph_.relations[i];
        follow(relation, frontiers[relation.row_type], fanouts[i], sample_.edges[i]);
      }
      advance(frontiers);
    }
    if (options_.induced) induce();
    for (Numbering& numbering : numberings_) {
      Ids& nodes = sample_.nodes.emplace_back(numbering.take_nodes());
      if (!options_.has_trees()) continue;
      Ids& trees = sample_.trees.emplace_back(nodes);
      for (int64_t& key : trees) key = keys_.tree(key);
      for (int64_t& key : nodes) key = keys_.node(key);
    }
    return std::move(sample_);
  }

 private:
  // Callers of the typed samplers do not say how many nodes there are, but a matrix's rows hint at
  // it.
  int64_t likely_size(int64_t type) const {
    for (const Relation& relation : graph_.relations) {
      if (relation.row_type == type && relation.csr.num_rows > 0) return relation.csr.num_rows;
    }
    return graph_.types[type].num_nodes;
  }

  void add_seeds(int64_t number) {
    const NodeType& type = graph_.types[number];
    const int64_t bound = lesser(type.num_nodes, INT64_MAX >> keys_.bits);
    Ids seeds = checked_ids(type.seeds, bound, faults_);
    for (int64_t i = 0; options_.has_trees() && i < std::ssize(seeds); ++i) {
      if (options_.temporal) {
        deadlines_.push_back(type.seed_times.present() ? type.seed_times[i] : type.times[seeds[i]]);
      }
      seeds[i] = keys_.key(seeds[i], num_trees_++);
    }
    numberings_.emplace_back(keys_.key(lesser(bound, likely_size(number)), 0), std::move(seeds),
                             Numbering::Repeats::kFirst);
  }

  void advance(std::vector<Span>& frontiers) {
    for (size_t type = 0; type < frontiers.size(); ++type) {
      frontiers[type] = {frontiers[type].end, numberings_[type].size()};
      sample_.node_counts.push_back(frontiers[type].size());
    }
  }

  void follow(const Relation& relation, Span frontier, int64_t fanout, Edges& edges) {
    const std::span rows(numberings_[relation.row_type].nodes());
    const int64_t before = edges.size();
    expand(context_,
           {relation, graph_.types[relation.col_type], options_, keys_, deadlines_,
            rows.subspan(frontier.begin, frontier.size()), frontier.begin, fanout, seed_,
            num_streams_},
           edges);
    num_streams_ += frontier.size();
    sample_.edge_counts.push_back(edges.size() - before);
    numberings_[relation.col_type].add_all(std::span(edges.col).subspan(before));
  }

  void induce() {
    for (size_t i = 0; i < graph_.relations.size(); ++i) {
      const Relation& relation = graph_.relations[i];
      if (relation.csr.num_entries == 0) continue;
      sample_.edges[i] = {};
      add_induced_edges(relation.csr, numberings_[relation.row_type].nodes(),
                        numberings_[relation.col_type], sample_.edges[i], faults_);
    }
  }

  Context& context_;
  const TypedGraph& graph_;
  const NeighborOptions& options_;
  ThrowingFaults faults_;
  int64_t seed_;
  TreeKeys keys_;
  int64_t num_trees_ = 0;
  int64_t num_streams_ = 0;
  Ids deadlines_;  // the time of each tree's seed
  std::vector<Numbering> numberings_;
  TypedSample sample_;
};

}  // namespace

TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, int64_t seed) {
  return NeighborSampler(context, graph, options, seed).sample();
}

}  // namespace fastsparse::cpu
