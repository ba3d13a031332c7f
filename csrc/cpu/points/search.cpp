// Plans a neighbour search: a tree or a scan for each example, and the threads' shares of queries.
//
// The tree is a k-d tree with leaves of 16 and eight boxes to a node, so a vector tests a whole
// node. It is cut by count, so no clump or outlier unbalances it, and it serves farthest point
// sampling too. Queries go in the tree's order, and each starts from the last one's reach.
//
// A scan of wide points is bound by its arithmetic: 512-bit registers, or bounding the points first
// by minima of groups, gain under a tenth.
#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <numeric>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/memory_limit.h"
#include "cpu/points/forest.h"
#include "cpu/points/inner_loops.h"
#include "cpu/points/kd_order.h"
#include "cpu/points/neighbor_lists.h"
#include "cpu/points/pair_estimate.h"

namespace fastsparse::cpu {
namespace {

// Whether one of a few points has a neighbour far nearer than the average point, as happens in
// clumps and on surfaces. Where points fill many dimensions, all distances are much alike.
template <class Real>
bool has_contrast(const Points& points, Span example) {
  constexpr int kProbes = 8;
  const int64_t num_others = example.size() / 16;
  Random random(0, 0);
  for (int probe = 0; probe < kProbes; ++probe) {
    const int64_t own = random.below(example.size());
    Real least = kInfinite<Real>;
    double total = 0;
    for (int64_t i = 0; i < num_others; ++i) {
      const int64_t other = (own + 1 + random.below(example.size() - 1)) % example.size();
      const Real distance = rough_distance(points.row<Real>(example.begin + own),
                                           points.row<Real>(example.begin + other), points.width);
      least = lesser(least, distance);
      total += distance;
    }
    if (12 * least <= total / static_cast<double>(num_others)) return true;
  }
  return false;
}

// Ordering a point costs about as much as 64 distances. Wide points get a tree only where it may
// prune, and costs little beside a scan if it does not.
bool gets_tree(const Points& points, Span example, int64_t num_queries) {
  if (suits_tree(example.size(), points.width)) return num_queries >= 64;
  return lesser(example.size(), num_queries) >= 4096 &&
         points.visit([&]<class Real>() { return has_contrast<Real>(points, example); });
}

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
    const bool has_boxes = gets_tree(problem.points, points, queries.size());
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

// One thread's part in a search. Within a radius, its arrays grow with the longest list so far.
template <class Real>
class alignas(64) Searcher {
 public:
  Searcher(const NeighborSearch& problem, int64_t most, NeighborLists& lists)
      : most_(most),
        run_{.problem = &problem,
             .limit = Candidate<Real>::limit_of(problem.radius),
             .lists = &lists} {}

  // Returns whether the memory sufficed.
  bool search(const PointTree<Real>& tree, const int32_t* queries, int64_t count) {
    if (run_.most == 0 && !grow()) return false;
    const NeighborLists& lists = *run_.lists;
    const int64_t before = lists.num_added();
    run_.tree = &tree;
    do {
      const int64_t done = lists.num_added() - before;
      run_.queries = queries + done;
      run_.num_queries = count - done;
      if ((*simd_kernels().search)(run_)) return true;
    } while (!lists.is_out_of_memory() && grow());
    return false;
  }

 private:
  bool grow() {
    constexpr int64_t kFirstLength = 1024;
    const bool has_radius = run_.limit.index != kNoPoint;
    run_.most = has_radius ? lesser(greater(4 * run_.most, kFirstLength), most_) : most_;
    run_.lists->suspect_from(run_.most < most_ ? run_.most : INT64_MAX);
    const int64_t stride = candidate_stride(run_.most);
    try {
      arrays_ =
          std::make_unique_for_overwrite<LaneInteger<Real>[]>(stride * 2 * (kScanQueries + 1));
      spare_ = std::make_unique_for_overwrite<Candidate<Real>[]>(stride);
    } catch (const std::bad_alloc&) {  // which must not leave a thread
      return false;
    }
    run_.arrays = arrays_.get();
    run_.spare = spare_.get();
    return true;
  }

  int64_t most_;
  SearchRun<Real> run_;
  std::unique_ptr<LaneInteger<Real>[]> arrays_;
  std::unique_ptr<Candidate<Real>[]> spare_;
};

// Returns whether the memory sufficed.
template <class Real>
bool search(Context& context, const NeighborSearch& problem, const Plan& plan,
            std::vector<NeighborLists>& lists) {
  const Orders orders = orders_of(context, problem, plan);
  const auto trees = plant_forest<Real>(context, problem.points, orders.points, plan.trees);
  std::vector<Searcher<Real>> searchers;
  searchers.reserve(lists.size());
  for (NeighborLists& own : lists) searchers.emplace_back(problem, plan.most, own);

  const int64_t num_queries = problem.queries.count;
  const int64_t step = ceil_div(num_queries, context.num_tasks_for(plan.work));
  std::atomic<bool> has_room = true;
  context.for_each_task(ceil_div(num_queries, step), [&](int64_t task, int worker) {
    const int64_t end = lesser(num_queries, (task + 1) * step);
    auto i =
        std::ranges::upper_bound(plan.queries, task * step, {}, &Span::end) - plan.queries.begin();
    for (int64_t first = task * step; first < end && has_room; first = plan.queries[i++].end) {
      const int64_t count = lesser(end, plan.queries[i].end) - first;
      if (!searchers[worker].search(trees[i], orders.queries + first, count)) has_room = false;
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
  if (is_finite(problem.radius)) {
    require_room_for_pairs(context, problem, plan.most_pairs);
  } else if (plan.most_pairs > kLargestFirstChunk &&
             plan.most_pairs > most_new_items(kBytesPerPair)) {
    refuse_result(context.operator_name(),
                  "there are about " + std::to_string(plan.most_pairs) + " pairs");
  }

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
    if (!problem.points.visit(in_type)) {
      const int64_t found =
          std::reduce(problem.first_pair, problem.first_pair + problem.queries.count);
      refuse_result(context.operator_name(), "there are over " + std::to_string(found) + " pairs");
    }
  }
  write_pairs(context, problem, list_of_query);
}

}  // namespace fastsparse::cpu
