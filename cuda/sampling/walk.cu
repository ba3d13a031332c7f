// Random walks, one to a thread.
#include "core/walker.h"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {
namespace {

__global__ void walk_kernel(RandomWalk problem, FaultSink faults) {
  const int64_t walk = thread_index();
  if (walk >= problem.start.size) return;
  int64_t* nodes = problem.nodes + walk * (problem.length + 1);
  const WalkBias bias(problem);
  Walker walker(problem, walk, faults);
  nodes[0] = walker.node();
  for (int64_t step = 1; step <= problem.length; ++step) {
    walker.choose(problem.csr, faults);
    walker.advance(problem.csr, bias, step == problem.length, faults);
    nodes[step] = walker.node();
    if (problem.entries != nullptr) {
      problem.entries[walk * problem.length + step - 1] = walker.entry();
    }
  }
}

}  // namespace

void run(Context& context, const RandomWalk& problem) {
  launch(context, walk_kernel, {problem.start.size}, problem, context.faults());
}

}  // namespace fastsparse::cuda
