// Plans a neighbour search: a tree or a scan for each example, and the threads' shares of queries.
#include <algorithm>
#include <atomic>
#include <numeric>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/memory_limit.h"
#include "cpu/points/forest.h"
#include "cpu/points/inner_loops.h"
#include "cpu/points/kd_order.h"
#include "cpu/points/neighbor_lists.h"

namespace fastsparse::cpu {
namespace {

constexpr int64_t kBytesPerPair = 2 * sizeof(int64_t) + sizeof(int32_t);
// Ordering a point costs about as much as this many distances.
constexpr int64_t kLeastQueriesForTree = 64;

// One entry for each example that has queries.
struct Plan {
  std::vector<Span> queries;
  std::vector<TreePlan> trees;
  int64_t most = 0;        // neighbours of any query
  int64_t most_pairs = 0;  // of all
  int64_t work = 0;
};

Plan plan_of(const NeighborSearch& problem) {
  constexpr int64_t kPointsSeenInTree = 128;
  Plan plan{.queries = examples_of(problem.queries)};
  for (const Span queries : plan.queries) {
    const Span points = problem.points.of_example(problem.queries.example(queries.begin));
    const bool has_boxes =
        queries.size() >= kLeastQueriesForTree && suits_tree(points.size(), problem.points.width);
    plan.trees.push_back({points, has_boxes});
    const int64_t most = lesser(problem.most, points.size());
    plan.most = greater(plan.most, most);
    plan.most_pairs += queries.size() * most;
    const int64_t seen = has_boxes ? kPointsSeenInTree : points.size();
    plan.work += queries.size() * lesser(seen * problem.points.width, Context::kGrain);
  }
  return plan;
}

struct Orders {
  const int32_t* points;
  const int32_t* queries;
};

Orders orders_of(Context& context, const NeighborSearch& problem, const Plan& plan) {
  std::vector<Span> points;
  std::vector<Span> queries;
  for (size_t i = 0; i < plan.trees.size(); ++i) {
    if (!plan.trees[i].has_boxes) continue;
    points.push_back(plan.trees[i].points);
    queries.push_back(plan.queries[i]);
  }
  const int32_t* of_points = kd_order(context, problem.points, points);
  if (problem.queries.is_same_as(problem.points)) return {of_points, of_points};
  return {of_points, kd_order(context, problem.queries, queries)};
}

// Returns whether the lists had room.
template <class Real>
bool search(Context& context, const NeighborSearch& problem, const Plan& plan,
            std::vector<NeighborLists>& lists) {
  const Orders orders = orders_of(context, problem, plan);
  const auto trees = plant_forest<Real>(context, problem.points, orders.points, plan.trees);
  const int64_t stride = candidate_stride(plan.most);
  std::vector<SearchRun<Real>> runs;
  runs.reserve(lists.size());
  for (NeighborLists& own : lists) {
    runs.push_back(
        {.problem = &problem,
         .limit = Candidate<Real>::limit_of(problem.radius),
         .most = plan.most,
         .arrays = context.scratch().allocate<LaneInteger<Real>>(stride * 2 * (kScanQueries + 1)),
         .spare = context.scratch().allocate<Candidate<Real>>(stride),
         .lists = &own});
  }

  const SearchKernels& kernels = *simd_kernels().search;
  const int64_t num_queries = problem.queries.count;
  const int64_t step = ceil_div(num_queries, context.num_tasks_for(plan.work));
  std::atomic<bool> has_room = true;
  context.for_each_task(ceil_div(num_queries, step), [&](int64_t task, int worker) {
    const int64_t end = lesser(num_queries, (task + 1) * step);
    auto i =
        std::ranges::upper_bound(plan.queries, task * step, {}, &Span::end) - plan.queries.begin();
    SearchRun<Real> run = runs[worker];
    for (int64_t first = task * step; first < end && has_room; first = plan.queries[i++].end) {
      run.tree = &trees[i];
      run.queries = orders.queries + first;
      run.num_queries = lesser(end, plan.queries[i].end) - first;
      if (!kernels(run)) has_room = false;
    }
  });
  return has_room;
}

void write_pairs(Context& context, const NeighborSearch& problem, const int32_t* const* lists) {
  constexpr int64_t kListsAhead = 8;
  const int64_t num_queries = problem.queries.count;
  int64_t* first_pair = problem.first_pair;
  std::exclusive_scan(first_pair, first_pair + num_queries + 1, first_pair, int64_t{0});
  const int64_t num_pairs = first_pair[num_queries];
  const Pairs pairs = problem.result->allocate(num_pairs);
  if (num_pairs == 0) return;
  context.for_each_range(num_queries, 2 * num_pairs / num_queries, [&](int64_t begin, int64_t end) {
    for (int64_t query = begin; query < end; ++query) {
      const int32_t* ahead = lists[lesser(query + kListsAhead, end - 1)];
      prefetch(ahead, 0);
      prefetch(ahead, kCacheLine);
      const int64_t first = first_pair[query];
      const int64_t count = first_pair[query + 1] - first;
      std::fill_n(pairs.query + first, count, query);
      std::copy_n(lists[query], count, pairs.neighbor + first);
    }
  });
}

}  // namespace

void run(Context& context, const NeighborSearch& problem) {
  constexpr int64_t kLargestFirstChunk = 1 << 22;
  const Plan plan = plan_of(problem);
  const int64_t limit = most_items(kBytesPerPair);
  const auto refuse = [&] {
    refuse_result(context.operator_name(), "there are over " + std::to_string(limit) + " pairs");
  };
  if (!is_finite(problem.radius) && plan.most_pairs > limit) refuse();

  std::fill_n(problem.first_pair, problem.queries.count + 1, 0);
  auto* list_of_query = context.scratch().allocate<const int32_t*>(problem.queries.count);
  std::vector<NeighborLists> lists;
  if (plan.most_pairs > 0) {
    const int64_t num_workers =
        lesser<int64_t>(context.num_threads(), context.num_tasks_for(plan.work));
    for (int64_t worker = 0; worker < num_workers; ++worker) {
      lists.emplace_back(list_of_query, problem.first_pair,
                         lesser(plan.most_pairs, kLargestFirstChunk), limit / num_workers);
    }
    const auto in_type = [&]<class Real>() { return search<Real>(context, problem, plan, lists); };
    if (!problem.points.visit(in_type)) refuse();
  }
  write_pairs(context, problem, list_of_query);
}

}  // namespace fastsparse::cpu
