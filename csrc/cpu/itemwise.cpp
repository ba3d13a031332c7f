// The problems whose items do not depend on each other, and which say how to compute one.
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/points/pair_estimate.h"

namespace fastsparse::cpu {
namespace {

template <class Itemwise>
void run_items(Context& context, const Itemwise& problem, int64_t work_per_item) {
  context.for_each_range(problem.size(), work_per_item, [&](int64_t begin, int64_t end) {
    const Itemwise own = problem;  // which no store can alias
    for (int64_t item = begin; item < end; ++item) own.compute(item, context.faults());
  });
}

}  // namespace

void run(Context& context, const RequireUnedited& problem) {
  run_items(context, problem, 1);
}

void run(Context& context, const InspectPoints& problem) {
  run_items(context, problem, problem.points.width);
}

void run(Context& context, const GridCells& problem) {
  constexpr int64_t kBlock = 512;  // fixed, so that a fault's message is the same for any threads
  const int64_t count = problem.size();
  context.for_each_range(
      ceil_div(count, kBlock), 4 * kBlock * problem.points.width, [&](int64_t begin, int64_t end) {
        const GridCells own = problem;
        for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
          own.compute_range({first, lesser(first + kBlock, count)}, context.faults());
        }
      });
}

void run(Context& context, const InvertCells& problem) {
  run_items(context, problem, 64);
}

void run(Context& context, const CountImages& problem) {
  run_items(context, problem, 32);
  require_room_for_pairs(context, problem);
}

void run(Context& context, const ListImages& problem) {
  run_items(context, problem, 64);
}

void run(Context& context, const ResolveImages& problem) {
  run_items(context, problem, 4);
}

void run(Context& context, const SampleEntries& problem) {
  run_items(context, problem, 32);
}

void run(Context& /*context*/, const PrefixSum& problem) {
  problem.numbers[problem.count] = 0;
  std::exclusive_scan(problem.numbers, problem.numbers + problem.count + 1, problem.numbers,
                      int64_t{0});
}

}  // namespace fastsparse::cpu
