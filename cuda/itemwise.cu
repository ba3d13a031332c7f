// The problems whose items do not depend on each other, with a thread for each.
#include "cuda/device_wide.h"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {
namespace {

template <class Itemwise>
__global__ void item_kernel(Itemwise problem, FaultSink faults) {
  const int64_t item = thread_index();
  if (item < problem.size()) problem.compute(item, faults);
}

template <class Itemwise>
void run_items(Context& context, const Itemwise& problem) {
  launch(context, item_kernel<Itemwise>, {problem.size()}, problem, context.faults());
}

}  // namespace

void run(Context& context, const RequireUnedited& problem) {
  run_items(context, problem);
}

void run(Context& context, const InspectPoints& problem) {
  run_items(context, problem);
}

void run(Context& context, const GridCells& problem) {
  run_items(context, problem);
}

void run(Context& context, const InvertCells& problem) {
  run_items(context, problem);
}

void run(Context& context, const CountImages& problem) {
  run_items(context, problem);
}

void run(Context& context, const ListImages& problem) {
  run_items(context, problem);
}

void run(Context& context, const ResolveImages& problem) {
  run_items(context, problem);
}

void run(Context& context, const SampleEntries& problem) {
  context.fill_bytes(problem.out, 0, problem.samples.num_entries * 8);  // for what a fault skips
  run_items(context, problem);
}

void run(Context& context, const PrefixSum& problem) {
  context.fill_bytes(problem.numbers + problem.count, 0, sizeof(int64_t));
  exclusive_sum(context, problem.numbers, problem.count + 1);
}

}  // namespace fastsparse::cuda
