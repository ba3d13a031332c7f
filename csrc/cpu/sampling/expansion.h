// One hop of neighbour sampling along one relation, on all threads. Each node draws from a random
// stream of its own, so the threads' shares do not matter.
#pragma once

#include <span>

#include "cpu/sampling/samplers.h"

namespace fastsparse::cpu {

// A disjoint sample numbers keys that pair a node with a tree. Any other sample is one tree.
struct TreeKeys {
  int bits = 0;

  int64_t key(int64_t node, int64_t tree) const { return node << bits | tree; }
  int64_t node(int64_t key) const { return key >> bits; }
  int64_t tree(int64_t key) const { return key & ((int64_t{1} << bits) - 1); }
};

struct Expansion {
  const Relation& relation;
  const NodeType& target;
  const NeighborOptions& options;
  TreeKeys keys;
  const Ids& deadlines;               // of each tree, if sampling is temporal
  std::span<const int64_t> frontier;  // the keys to expand
  int64_t first_number = 0;           // of the frontier in the sample
  int64_t fanout = 0;
  int64_t seed = 0;
  int64_t first_stream = 0;
};

// Appends the edges. Their columns are keys, which are yet to be numbered.
void expand(Context& context, const Expansion& expansion, Edges& edges);

}  // namespace fastsparse::cpu
