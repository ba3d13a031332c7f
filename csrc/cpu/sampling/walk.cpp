#include <array>

#include "core/walker.h"
#include "cpu/kernels.h"
#include "cpu/sampling/prefetch.h"

namespace fastsparse::cpu {
namespace {

// Every step waits for memory, so this many walks take their steps together.
constexpr int64_t kAbreast = 32;

void walk_abreast(const RandomWalk& problem, int64_t first, int64_t count, FaultLog& faults) {
  const Csr csr = problem.csr;
  const WalkBias bias(problem);
  const int64_t stride = problem.length + 1;
  int64_t* nodes = problem.nodes + first * stride;
  std::array<Walker, kAbreast> walkers;
  for (int64_t i = 0; i < count; ++i) {
    walkers[i] = Walker(problem, first + i, faults);
    nodes[i * stride] = walkers[i].node();
  }
  for (int64_t step = 1; step <= problem.length; ++step) {
    for (int64_t i = 0; i < count; ++i) prefetch(csr.col, walkers[i].choose(csr, faults));
    for (int64_t i = 0; i < count; ++i) {
      walkers[i].advance(csr, bias, step == problem.length, faults);
      nodes[i * stride + step] = walkers[i].node();
      if (problem.entries != nullptr) {
        problem.entries[(first + i) * problem.length + step - 1] = walkers[i].entry();
      }
      prefetch(csr.rowptr, walkers[i].node());
    }
  }
}

}  // namespace

void run(Context& context, const RandomWalk& problem) {
  context.for_each_range(
      problem.start.size, 4 * (problem.length + 1), [&](int64_t begin, int64_t end) {
        for (int64_t first = begin; first < end; first += kAbreast) {
          walk_abreast(problem, first, lesser(kAbreast, end - first), context.faults());
        }
      });
}

}  // namespace fastsparse::cpu
