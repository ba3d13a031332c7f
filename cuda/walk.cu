// Random walks, one to a thread.
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {
namespace {

__global__ void walk_kernel(RandomWalk problem, FaultSink faults) {
  const int64_t walk = thread_index();
  if (walk >= problem.start.size) return;
  int64_t* nodes = problem.nodes + walk * (problem.length + 1);
  Walker walker(problem, walk, faults);
  nodes[0] = walker.node();
  for (int64_t step = 1; step <= problem.length; ++step) {
    walker.choose(problem.csr, faults);
    walker.advance(problem.csr, step == problem.length, faults);
    nodes[step] = walker.node();
  }
}

}  // namespace

void run(Context& context, const RandomWalk& problem) {
  launch(context, walk_kernel, {problem.start.size}, problem, context.faults());
}

}  // namespace fastsparse::cuda
