#pragma once

#include "core/checked.h"
#include "core/random.h"

namespace fastsparse {

// A random maximal matching. Nodes take turns, and one that is still free joins its heaviest free
// neighbour, or a random one if there are no weights.
struct Matching {
  Csr csr;                          // square, with fewer than 2^31 rows
  const double* weights = nullptr;  // optional
  const int64_t* seed = nullptr;    // device memory
  int64_t* cluster = nullptr;       // the lesser node of each pair, or the node itself

  // While the matching grows, `cluster` holds kNoIndex for the free nodes. Loops, and edges whose
  // weight is negative or NaN, are never taken. A tie goes to a random edge; if all nodes chose
  // alike, a GPU would join one pair in each round.
  template <class Faults>
  FS_INLINE int64_t partner_of(int64_t node, Random& random, Faults& faults) const {
    const Span span = checked_span(csr, node, faults);
    int64_t partner = kNoIndex;
    int64_t num_tied = 0;
    double heaviest = 0;
    for (int64_t entry = span.begin; entry < span.end; ++entry) {
      const int64_t other = checked_index(csr.col, entry, csr.num_rows, faults);
      if (other == kNoIndex || other == node || cluster[other] != kNoIndex) continue;
      const double weight = weights != nullptr ? weights[entry] : 0;
      if (!(weight >= heaviest)) continue;
      num_tied = weight > heaviest ? 1 : num_tied + 1;
      heaviest = weight;
      if (random.below(num_tied) == 0) partner = other;
    }
    return partner;
  }
};

}  // namespace fastsparse
