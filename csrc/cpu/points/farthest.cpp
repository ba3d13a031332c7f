// Farthest point sampling, with a thread for each example.
#include <algorithm>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/points/forest.h"
#include "cpu/points/inner_loops.h"
#include "cpu/points/kd_order.h"

namespace fastsparse::cpu {
namespace {

// Below this, ordering the points costs more than the pruning saves.
constexpr int64_t kLeastSamplesForOrder = 48;

// Once only duplicates of samples are left, the inner loops repeat a point. All the others are then
// equally far, so those not yet taken follow in order.
void replace_repeats(int64_t* samples, int64_t count, Span cloud, bool* is_taken) {
  std::fill_n(is_taken + cloud.begin, cloud.size(), false);
  for (int64_t i = 0, next = cloud.begin; i < count; ++i) {
    while (is_taken[samples[i]] && next < cloud.end) samples[i] = next++;
    is_taken[samples[i]] = true;
  }
}

template <class Real>
void sample(Context& context, const FarthestPoints& problem, const std::vector<TreePlan>& plans,
            const std::vector<Span>& parts) {
  std::vector<Span> ordered;
  int64_t work = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (parts[i].size() >= kLeastSamplesForOrder) ordered.push_back(plans[i].points);
    work += plans[i].points.size() * lesser(parts[i].size(), kLeastSamplesForOrder);
  }
  const int32_t* order = kd_order(context, problem.points, ordered);
  const auto trees = plant_forest<Real>(context, problem.points, order, plans);

  // The state lies beside the trees' arrays, at the same offsets.
  const PointTree<Real>& first = trees.front();
  const PointTree<Real>& last = trees.back();
  const int64_t num_lanes = last.indices - first.indices + last.num_leaves * kLeafPoints;
  const int64_t num_boxes = last.least_indices - first.least_indices + last.num_groups() * kFan;
  auto* distances = context.scratch().allocate<Real>(num_lanes);
  auto* farthest_distances = context.scratch().allocate<Real>(num_boxes);
  auto* farthest_indices = context.scratch().allocate<int32_t>(num_boxes);
  auto* is_taken = context.scratch().allocate<bool>(problem.points.count);

  const FarthestKernels& kernels = *simd_kernels().farthest;
  const int64_t num_trees = std::ssize(trees);
  context.for_each_range(num_trees, work / num_trees, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first_box = trees[i].least_indices - first.least_indices;
      kernels(FarthestRun<Real>{&problem.points, &trees[i],
                                distances + (trees[i].indices - first.indices),
                                farthest_distances + first_box, farthest_indices + first_box,
                                problem.out + parts[i].begin, parts[i].size()});
      replace_repeats(problem.out + parts[i].begin, parts[i].size(), plans[i].points, is_taken);
    }
  });
}

}  // namespace

void run(Context& context, const FarthestPoints& problem) {
  std::vector<TreePlan> plans;
  std::vector<Span> parts;
  context.for_each_task(1, [&](int64_t /*task*/, int /*worker*/) {
    for (int64_t example = 0; example < problem.samples.num_rows; ++example) {
      const Span part = checked_span(problem.samples, example, context.faults());
      const Span cloud = problem.points.of_example(example);
      if (part.size() == 0 || cloud.size() == 0) {
        std::fill_n(problem.out + part.begin, part.size(), 0);
        continue;
      }
      problem.out[part.begin] = first_sample(problem, example, cloud);
      plans.push_back({cloud, true});
      parts.push_back(part);
    }
  });
  if (plans.empty()) return;
  problem.points.visit([&]<class Real>() { sample<Real>(context, problem, plans, parts); });
}

}  // namespace fastsparse::cpu
