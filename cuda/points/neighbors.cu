// Neighbour search, with a thread for each query. The queries of a warp lie together in space, or
// in a scan belong to the same example, so they read much the same leaves.
#include <string>

#include "core/error.h"
#include "cuda/kernels.h"
#include "cuda/points/point_tree.cuh"

namespace fastsparse::cuda {
namespace {

constexpr int kThreadsPerBlock = 64;
// Up to this many neighbours, a thread's heap lies in shared memory.
constexpr int64_t kSharedHeap = 32;
constexpr int64_t kShortHeap = 8;  // leaves room for more blocks
// The threads of a scan all read the same leaf, so about this many of its leaves cost what one does
// in a tree.
constexpr int64_t kScannedPerVisited = 16;

// A result of 1 TiB fits no GPU. Fewer pairs are soon counted, and then their allocation decides.
constexpr int64_t kMostPairs = int64_t{1} << 36;
constexpr int64_t kSampledQueries = 4096;

// The neighbours of a sample of the queries, in the type that atomicAdd takes.
struct Estimate {
  unsigned long long sum;
  unsigned long long clipped_sum;
};

template <class Real>
struct Search {
  NeighborSearch problem;
  Candidate<Real> limit;
  PointTree<Real> points;
  PointTree<Real> queries;
  bool may_scan = false;  // whether a query leaves a tree that prunes too little
};

// The leaves that one query has yet to visit: depth first and nearest first, or else all in turn.
// The only stack is a bit for each level on which the current node's ancestor has a sibling
// waiting.
template <class Real>
class LeafCursor {
 public:
  FS_DEVICE LeafCursor(const PointTree<Real>& tree, Span example, const Real* query, bool may_scan)
      : tree_(tree),
        query_(query),
        top_(greater(tree.num_levels - 1, 0)),
        first_(tree.node(0, example.begin)),
        last_(tree.node(0, example.end - 1)),
        root_(first_ >> top_) {
    if (may_scan) visits_left_ = static_cast<int>((last_ - first_) / kScannedPerVisited);
    if (tree.num_levels == 0) visits_left_ = kScanning;
  }

  // Returns kNoIndex once no leaf is left that may hold a point below `bound`.
  FS_DEVICE int64_t next(Candidate<Real> bound) {
    while (waiting_ != 0 || root_ <= last_ >> top_) {
      if (waiting_ == 0) {
        node_ = root_++;
        level_ = top_;
      } else {
        const int level = __ffs(static_cast<int>(waiting_)) - 1;
        waiting_ &= waiting_ - 1;
        node_ = (node_ >> (level - level_)) ^ 1;
        level_ = level;
      }
      if (visits_left_ == kScanning || descends_to_leaf(bound)) return node_ - tree_.first_leaf;
    }
    return kNoIndex;
  }

  // Counts a visit, and returns whether the leaves now start over as a scan. The threads of a warp
  // run out of visits together, and so scan in step.
  FS_DEVICE bool gives_up() {
    if (visits_left_ == kScanning) return false;
    if (--visits_left_ != kScanning) return false;
    top_ = 0;
    root_ = first_;
    waiting_ = 0;
    return true;
  }

 private:
  static constexpr int kScanning = -1;

  FS_DEVICE bool descends_to_leaf(Candidate<Real> bound) {
    Candidate<Real> box = box_of(node_);
    while (box < bound && level_ > 0) {
      --level_;
      const Candidate<Real> left = box_of(2 * node_);
      const Candidate<Real> right = box_of(2 * node_ + 1);
      node_ = 2 * node_ + (right < left ? 1 : 0);
      box = lesser(left, right);
      if (greater(left, right) < bound) waiting_ |= 1U << level_;
    }
    return box < bound;
  }

  // For a node of the current level.
  FS_DEVICE Candidate<Real> box_of(int32_t node) const {
    if (node < first_ >> level_ || node > last_ >> level_) return {kInfinite<Real>, kNoPoint};
    return {tree_.distance_to_box(node, query_, kLeafPoints), tree_.least_indices[node]};
  }

  const PointTree<Real>& tree_;
  const Real* query_;
  int top_;
  int32_t first_;  // of the example's leaves
  int32_t last_;
  int32_t root_;
  int32_t node_ = 0;
  int level_ = 0;
  unsigned waiting_ = 0;
  int visits_left_ = INT32_MAX;
};

// Offers `sink` every point that precedes its bound, which it may lower.
template <class Real, class Sink>
FS_DEVICE void visit_candidates(const Search<Real>& search, int64_t position, Sink& sink) {
  struct alignas(kLeafPoints * sizeof(float)) Row {
    Real lanes[kLeafPoints];
  };
  __shared__ Real near[kLeafPoints][kThreadsPerBlock];
  const PointTree<Real>& tree = search.points;
  const int64_t query = search.queries.indices[position];
  const Span example = search.problem.points.of_example(search.problem.queries.example(query));
  if (example.size() == 0) return;
  const Real* own = search.queries.point(position);
  const int32_t skipped = search.problem.skipped(query);
  LeafCursor<Real> cursor(tree, example, own, search.may_scan);
  for (int64_t leaf = 0; !sink.is_done() && (leaf = cursor.next(sink.bound)) != kNoIndex;) {
    if (cursor.gives_up()) {
      sink.bound = search.limit;
      sink.count = 0;
      continue;
    }
    const int64_t first = leaf * kLeafPoints;
    Real sums[kLeafPoints] = {};
#pragma unroll 2  // more rows at once would spill
    for (int64_t axis = 0; axis < tree.width; ++axis) {
      const Row row = reinterpret_cast<const Row*>(tree.point(first))[axis];
      const Real coordinate = own[axis * kLeafPoints];
#pragma unroll
      for (int i = 0; i < kLeafPoints; ++i) {
        sums[i] = tree.plus_square(sums[i], row.lanes[i] - coordinate);
      }
    }
    // One copy of the sink's code serves all lanes, so the threads of a warp run it together.
    unsigned lanes = 0;
#pragma unroll
    for (int i = 0; i < kLeafPoints; ++i) {
      if (sums[i] <= sink.bound.distance) {
        near[i][threadIdx.x] = sums[i];
        lanes |= 1U << i;
      }
    }
    for (; lanes != 0; lanes &= lanes - 1) {
      const int i = __ffs(static_cast<int>(lanes)) - 1;
      const Candidate<Real> candidate{near[i][threadIdx.x], tree.indices[first + i]};
      const bool is_eligible = in_range(first + i - example.begin, example.size());
      if (!(is_eligible && candidate.index != skipped && candidate < sink.bound)) continue;
      if constexpr (sizeof(Real) == 8) {
        const ImageCutoff& cutoff = search.problem.cutoff;
        const bool is_unsure = candidate.distance > cutoff.surely_inside;
        if (is_unsure && !is_inside(cutoff, query, candidate.index)) continue;
      }
      sink.take(candidate);
    }
  }
}

template <class Real>
struct Counter {
  Candidate<Real> bound;
  int64_t most;
  int64_t count = 0;

  FS_DEVICE bool is_done() const { return count >= most; }
  FS_DEVICE void take(Candidate<Real> /*candidate*/) { ++count; }
};

// The `capacity` least candidates. Once it has that many, they form a heap with the last on top.
template <class Real>
struct Heap {
  Candidate<Real> bound;
  Candidate<Real>* slots;
  int64_t stride;
  int64_t capacity;
  int64_t count = 0;

  FS_DEVICE Candidate<Real>& slot(int64_t i) const { return slots[i * stride]; }
  FS_DEVICE bool is_done() const { return false; }

  FS_DEVICE void take(Candidate<Real> candidate) {
    if (count == capacity) {
      sift_down(0, candidate, count);
    } else {
      slot(count++) = candidate;
      if (count < capacity) return;
      arrange();
    }
    bound = slot(0);
  }

  FS_DEVICE void sort(bool by_index) {
    for (int64_t i = 0; by_index && i < count; ++i) slot(i).distance = 0;
    arrange();
    for (int64_t size = count - 1; size > 0; --size) {
      const Candidate<Real> moved = slot(size);
      slot(size) = slot(0);
      sift_down(0, moved, size);
    }
  }

  FS_DEVICE void arrange() {
    for (int64_t i = count / 2 - 1; i >= 0; --i) sift_down(i, slot(i), count);
  }

  FS_DEVICE void sift_down(int64_t hole, Candidate<Real> candidate, int64_t size) {
    for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
      if (child + 1 < size && slot(child) < slot(child + 1)) ++child;
      if (!(candidate < slot(child))) break;
      slot(hole) = slot(child);
    }
    slot(hole) = candidate;
  }
};

// The samples are independent, and on average a sample finds no more than its query has. Clipped,
// none stands for over 1/64 of kMostPairs. By Chernoff's bound, a quarter of that many pairs is
// thus taken for too many with a chance below 10^-17, however they are spread.
template <class Real>
__global__ __launch_bounds__(kThreadsPerBlock) void estimate_kernel(Search<Real> search,
                                                                    Estimate* estimate) {
  constexpr int64_t kDraws = 256;
  const NeighborSearch& problem = search.problem;
  Random random(0, thread_index());
  const int64_t query = random.below(problem.queries.count);
  const Real* own = problem.queries.template row<Real>(query);
  const Span example = problem.points.of_example(problem.queries.example(query));
  if (example.size() == 0) return;
  int64_t found = 0;
  for (int64_t draw = 0; draw < kDraws; ++draw) {
    const Real* point =
        problem.points.template row<Real>(example.begin + random.below(example.size()));
    Real sum = 0;
    for (int64_t axis = 0; axis < problem.points.width; ++axis) {
      sum = PointTree<Real>::plus_square(sum, point[axis] - own[axis]);
    }
    found += sum < search.limit.distance ? 1 : 0;
  }
  const int64_t neighbors = lesser(found * example.size() / kDraws, problem.most);
  const int64_t clip = kMostPairs / 64 * kSampledQueries / problem.queries.count;
  atomicAdd(&estimate->sum, static_cast<unsigned long long>(neighbors));
  atomicAdd(&estimate->clipped_sum, static_cast<unsigned long long>(lesser(neighbors, clip)));
}

// If the estimate is too high, each query takes the sample's mean in place of a count. The host
// then learns of it from the total, for which it waits anyway.
template <class Real>
__global__ __launch_bounds__(kThreadsPerBlock) void count_kernel(Search<Real> search,
                                                                 const Estimate* estimate) {
  const NeighborSearch& problem = search.problem;
  const int64_t position = thread_index();
  if (position >= problem.queries.count) return;
  const int64_t query = search.queries.indices[position];
  Counter<Real> counter{search.limit, problem.most};
  if (search.limit.index == kNoPoint) {
    const Span example = problem.points.of_example(problem.queries.example(query));
    const bool holds_own = in_range(problem.skipped(query) - example.begin, example.size());
    counter.count = example.size() - (holds_own ? 1 : 0);
  } else if (estimate != nullptr &&
             estimate->clipped_sum / kSampledQueries * problem.queries.count > kMostPairs) {
    counter.count = static_cast<int64_t>(estimate->sum / kSampledQueries);
  } else {
    visit_candidates(search, position, counter);
  }
  problem.first_pair[query] = lesser(counter.count, problem.most);
}

template <class Real, int64_t kSlots>
__global__ __launch_bounds__(kThreadsPerBlock) void list_kernel(Search<Real> search, Pairs pairs,
                                                                Candidate<Real>* large_heaps) {
  const NeighborSearch& problem = search.problem;
  const int64_t position = thread_index();
  if (position >= problem.queries.count) return;
  const int64_t query = search.queries.indices[position];
  const int64_t first = problem.first_pair[query];
  const int64_t count = problem.first_pair[query + 1] - first;
  if (count == 0) return;
  __shared__ Candidate<Real> small_heaps[kSlots * kThreadsPerBlock];
  const bool is_small = count <= kSlots;
  Heap<Real> heap{search.limit, is_small ? small_heaps + threadIdx.x : large_heaps + first,
                  is_small ? kThreadsPerBlock : 1, count};
  visit_candidates(search, position, heap);
  heap.sort(problem.by_index);
  for (int64_t i = 0; i < count; ++i) {
    pairs.query[first + i] = query;
    pairs.neighbor[first + i] = i < heap.count ? heap.slot(i).index : 0;
  }
}

// Without a batch or a radius the host knows it, and need not wait.
int64_t number_of_pairs(Context& context, const NeighborSearch& problem) {
  const int64_t num_points = problem.points.count;
  const int64_t num_queries = problem.queries.count;
  if (problem.points.batch.present() || problem.queries.batch.present() ||
      is_finite(problem.radius) || problem.own != nullptr) {
    return context.read(problem.first_pair + num_queries);
  }
  const bool loses_own = problem.skips_own && problem.most == num_points;
  return num_queries * problem.most - (loses_own ? lesser(num_queries, num_points) : 0);
}

// Compares the work of both ways, counted in distances of a scan. The constants are estimates.
bool gets_tree(const NeighborSearch& problem, int64_t largest) {
  constexpr int64_t kThreadsAtOnce = 1 << 15;  // a scan by fewer takes as long
  constexpr int64_t kPerTree = 1 << 26;
  constexpr int64_t kPerPoint = 256;
  // A wide cloud may have few dimensions of its own. From here on a query can afford to find out.
  constexpr int64_t kLeastWide = 64 * kScannedPerVisited * kLeafPoints;
  if (largest < kLeastWide && !suits_tree(largest, problem.points.width)) return false;
  return largest * greater(problem.queries.count, kThreadsAtOnce) >
         kPerTree + kPerPoint * (problem.points.count + problem.queries.count);
}

// Returns null if there cannot be too many pairs, or if counting them takes no search.
template <class Real>
const Estimate* estimate_pairs(Context& context, const Search<Real>& search) {
  const NeighborSearch& problem = search.problem;
  if (search.limit.index == kNoPoint || problem.queries.count * problem.most <= kMostPairs) {
    return nullptr;
  }
  auto* estimate = context.scratch().allocate<Estimate>(1);
  context.fill_bytes(estimate, 0, sizeof(Estimate));
  launch(context, estimate_kernel<Real>, {kSampledQueries, kThreadsPerBlock}, search, estimate);
  return estimate;
}

template <class Real>
void search_all(Context& context, const NeighborSearch& problem) {
  const int64_t num_queries = problem.queries.count;
  const int64_t largest = largest_example(context, problem.points);
  const bool has_boxes = gets_tree(problem, largest);
  Search<Real> search{problem, Candidate<Real>::limit_of(problem.radius)};
  search.may_scan = has_boxes && !suits_tree(largest, problem.points.width);
  search.problem.result = nullptr;
  // Keeps the heaps in bounds even if another thread has taken the fault of a bad batch.
  search.problem.most = lesser(problem.most, largest);
  search.points = plant_tree<Real>(context, problem.points, has_boxes ? largest : 0,
                                   has_boxes ? levels_for(largest) : 0);
  search.queries = search.points;
  if (!problem.queries.is_same_as(problem.points)) {
    const int64_t most_queries = has_boxes ? largest_example(context, problem.queries) : 0;
    search.queries = plant_tree<Real>(context, problem.queries, most_queries, 0);
  }

  const Threads threads{num_queries, kThreadsPerBlock};
  launch(context, count_kernel<Real>, threads, search, estimate_pairs(context, search));
  run(context, PrefixSum{problem.first_pair, num_queries});
  const int64_t num_pairs = number_of_pairs(context, problem);
  if (num_pairs > kMostPairs) {
    raise(ErrorKind::kMemory, context.operator_name(),
          "there are about " + std::to_string(num_pairs) +
              " pairs, which is more than the available memory holds");
  }
  const Pairs pairs = problem.result->allocate(num_pairs);
  const bool are_small = search.problem.most <= kSharedHeap;
  auto* large_heaps = context.scratch().allocate<Candidate<Real>>(are_small ? 0 : num_pairs);
  const auto kernel = search.problem.most <= kShortHeap ? list_kernel<Real, kShortHeap>
                                                        : list_kernel<Real, kSharedHeap>;
  launch(context, kernel, threads, search, pairs, large_heaps);
}

}  // namespace

void run(Context& context, const NeighborSearch& problem) {
  if (problem.queries.count == 0 || problem.most == 0) {
    context.fill_bytes(problem.first_pair, 0, (problem.queries.count + 1) * 8);
    problem.result->allocate(0);
    return;
  }
  problem.points.visit([&]<class Real>() { search_all<Real>(context, problem); });
}

}  // namespace fastsparse::cuda
