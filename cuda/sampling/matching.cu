// A matching in rounds. Every free node claims itself and its chosen partner with a random
// priority, and takes the partner if it has won both. The highest always does, so the rounds end.
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {
namespace {

using Priority = unsigned long long;  // as atomicMax has it

struct Round {
  Matching problem;
  int64_t* partners;
  Priority* claims;
  int64_t* is_active;
  int64_t number;

  FS_DEVICE Random random_of(int64_t node) const {
    return {*problem.seed, number * problem.csr.num_rows + node};
  }
};

FS_DEVICE Priority draw_priority(Random& random, int64_t node) {
  return static_cast<Priority>(random.below(int64_t{1} << 31) + 1) << 31 |
         static_cast<Priority>(node);
}

__global__ void claim_kernel(Round round, FaultSink faults) {
  const int64_t node = thread_index();
  if (node >= round.problem.csr.num_rows) return;
  Random random = round.random_of(node);
  const Priority priority = draw_priority(random, node);
  // A node that has found no partner will find none later.
  const bool seeks = round.problem.cluster[node] == kNoIndex &&
                     (round.number == 0 || round.partners[node] != kNoIndex);
  const int64_t partner = seeks ? round.problem.partner_of(node, random, faults) : kNoIndex;
  round.partners[node] = partner;
  if (partner == kNoIndex) return;
  atomicMax(round.claims + node, priority);
  atomicMax(round.claims + partner, priority);
  *round.is_active = 1;
}

__global__ void join_kernel(Round round) {
  const int64_t node = thread_index();
  if (node >= round.problem.csr.num_rows || round.partners[node] == kNoIndex) return;
  const int64_t partner = round.partners[node];
  Random random = round.random_of(node);
  const Priority priority = draw_priority(random, node);
  if (round.claims[node] != priority || round.claims[partner] != priority) return;
  round.problem.cluster[node] = round.problem.cluster[partner] = lesser(node, partner);
}

__global__ void singles_kernel(Matching problem) {
  const int64_t node = thread_index();
  if (node < problem.csr.num_rows && problem.cluster[node] == kNoIndex) {
    problem.cluster[node] = node;
  }
}

}  // namespace

void run(Context& context, const Matching& problem) {
  constexpr int kRoundsPerWait = 4;
  const int64_t num_nodes = problem.csr.num_rows;
  if (num_nodes == 0) return;
  Round round{problem, context.scratch().allocate<int64_t>(num_nodes),
              context.scratch().allocate<Priority>(num_nodes + 1), nullptr, 0};
  round.is_active = reinterpret_cast<int64_t*>(round.claims + num_nodes);
  context.fill_bytes(problem.cluster, 0xff, num_nodes * 8);
  do {
    for (int i = 0; i < kRoundsPerWait; ++i, ++round.number) {
      context.fill_bytes(round.claims, 0, (num_nodes + 1) * 8);
      launch(context, claim_kernel, {num_nodes}, round, context.faults());
      launch(context, join_kernel, {num_nodes}, round);
    }
  } while (context.read(round.is_active) != 0);
  launch(context, singles_kernel, {num_nodes}, problem);
}

}  // namespace fastsparse::cuda
