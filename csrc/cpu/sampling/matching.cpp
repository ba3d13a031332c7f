// A greedy matching, in linear time.
#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/sampling/prefetch.h"

namespace fastsparse::cpu {

void run(Context& context, const Matching& problem) {
  const Csr& csr = problem.csr;
  const int64_t num_nodes = csr.num_rows;
  Random random(*problem.seed, 0);
  auto* turns = context.scratch().allocate<int32_t>(num_nodes);
  for (int32_t node = 0; node < num_nodes; ++node) {
    turns[node] = node;
    std::swap(turns[node], turns[random.below(node + 1)]);
  }
  std::fill_n(problem.cluster, num_nodes, kNoIndex);
  context.for_each_task(1, [&](int64_t /*task*/, int /*worker*/) {
    for (int64_t turn = 0; turn < num_nodes; ++turn) {
      prefetch(csr.rowptr, turns[lesser(turn + kPrefetchDistance, num_nodes - 1)]);
      prefetch(csr.col, csr.rowptr[turns[lesser(turn + kPrefetchDistance / 2, num_nodes - 1)]]);
      const int64_t node = turns[turn];
      if (problem.cluster[node] != kNoIndex) continue;
      const int64_t partner = problem.partner_of(node, random, context.faults());
      if (partner == kNoIndex) continue;
      problem.cluster[node] = problem.cluster[partner] = lesser(node, partner);
    }
  });
  for (int64_t node = 0; node < num_nodes; ++node) {
    if (problem.cluster[node] == kNoIndex) problem.cluster[node] = node;
  }
}

}  // namespace fastsparse::cpu
