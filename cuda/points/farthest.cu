// Farthest point sampling, with a block for each example. A large one is cut into buckets, which
// are the nodes of one level of its tree. Each bucket knows its farthest point, and a new sample
// that is no nearer to the bucket than that changes nothing inside it. A point that has been taken
// gets the distance -1, so that even a duplicate of it is preferred.
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/points/point_tree.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;

template <class Real>
struct Sampling {
  FarthestPoints problem;
  PointTree<Real> tree;      // the buckets are its top level, if it has any
  Real* distances;           // to the nearest sample, by position
  Candidate<Real>* buckets;  // a bucket that straddles examples has one for each
};

template <class Real>
FS_DEVICE Candidate<Real> farther(Candidate<Real> a, Candidate<Real> b) {
  return a.distance > b.distance || (a.distance == b.distance && a.index < b.index) ? a : b;
}

template <class Real>
FS_DEVICE Candidate<Real> farthest_in_warp(Candidate<Real> own) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    own = farther(own,
                  Candidate<Real>{exchange(own.distance, distance), exchange(own.index, distance)});
  }
  return own;
}

// Takes the sample into account at every `step`th position. Returns the farthest of those.
template <class Real>
FS_DEVICE Candidate<Real> update_points(const Sampling<Real>& sampling, int64_t chosen,
                                        bool is_first, Span positions, int step) {
  const PointTree<Real>& tree = sampling.tree;
  const Real* sample = sampling.problem.points.template row<Real>(chosen);
  Candidate<Real> farthest{-1, kNoPoint};
  for (int64_t position = positions.begin; position < positions.end; position += step) {
    const Real* point = tree.point(position);
    Real sum = 0;
    for (int64_t axis = 0; axis < tree.width; ++axis) {
      sum = tree.plus_square(sum, point[axis * kLeafPoints] - sample[axis]);
    }
    sum = lesser(is_first ? kInfinite<Real> : sampling.distances[position], sum);
    const int32_t index = tree.indices[position];
    if (index == chosen) sum = -1;
    sampling.distances[position] = sum;
    farthest = farther(farthest, {sum, index});
  }
  return farthest;
}

// Buckets that follow each other tend to be reached together, and so go to different warps. Each
// bucket, and each point, stays with one thread.
template <class Real>
FS_DEVICE Candidate<Real> update_buckets(const Sampling<Real>& sampling, int64_t chosen,
                                         bool is_first, Span cloud) {
  const PointTree<Real>& tree = sampling.tree;
  const Real* sample = sampling.problem.points.template row<Real>(chosen);
  const int level = tree.num_levels - 1;
  const int64_t size = int64_t{kLeafPoints} << level;
  const int64_t end = ceil_div(cloud.end, size);
  Candidate<Real>* buckets = sampling.buckets + block_index();
  Candidate<Real> farthest{-1, kNoPoint};
  const int64_t warp = warp_index() % kWarps;
  for (int64_t first = cloud.begin / size + warp; first < end; first += kThreads) {
    const int64_t own = first + int64_t{lane_index()} * kWarps;
    const bool is_reached = own < end && (is_first || buckets[own].index == chosen ||
                                          tree.distance_to_box(tree.node(level, own * size), sample,
                                                               1) < buckets[own].distance);
    for (Lanes left = lanes_where(is_reached); left.any(); left.bits &= left.bits - 1) {
      const int64_t bucket = first + int64_t{left.first()} * kWarps;
      const Span positions{greater(bucket * size, cloud.begin) + lane_index(),
                           lesser((bucket + 1) * size, cloud.end)};
      const Candidate<Real> of_bucket =
          farthest_in_warp(update_points(sampling, chosen, is_first, positions, kWarpSize));
      if (bucket == own) buckets[own] = of_bucket;
    }
    if (own < end) farthest = farther(farthest, buckets[own]);
  }
  return farthest;
}

template <class Real>
__global__ __launch_bounds__(kThreads) void sample_kernel(Sampling<Real> sampling,
                                                          FaultSink faults) {
  __shared__ Candidate<Real> of_warps[2][kWarps];  // in turns, which saves a barrier
  const FarthestPoints& problem = sampling.problem;
  const int64_t example = block_index();
  if (example >= problem.samples.num_rows) return;
  const Span part = checked_span(problem.samples, example, faults);
  const Span cloud = problem.points.of_example(example);
  if (part.size() == 0 || cloud.size() == 0) return;
  int64_t chosen = first_sample(problem, example, cloud);
  for (int64_t i = 0;; ++i) {
    if (threadIdx.x == 0) problem.out[part.begin + i] = chosen;
    if (i + 1 == part.size()) return;
    Candidate<Real> farthest =
        farthest_in_warp(sampling.tree.num_levels > 0
                             ? update_buckets(sampling, chosen, i == 0, cloud)
                             : update_points(sampling, chosen, i == 0,
                                             {cloud.begin + threadIdx.x, cloud.end}, kThreads));
    if (lane_index() == 0) of_warps[i % 2][threadIdx.x / kWarpSize] = farthest;
    __syncthreads();
    for (const Candidate<Real>& other : of_warps[i % 2]) farthest = farther(farthest, other);
    chosen = farthest.index;
  }
}

template <class Real>
void sample_all(Context& context, const FarthestPoints& problem) {
  constexpr int64_t kLeastForBuckets = 4096;
  const Points& points = problem.points;
  const int64_t largest = largest_example(context, points);
  const bool has_buckets = largest >= kLeastForBuckets && suits_tree(largest, points.width);
  // A bucket holds about the square root of the points, so a sample costs about that too.
  const int num_levels = has_buckets ? greater(2, (levels_for(largest) - 2) / 2) : 0;
  const int64_t num_examples = problem.samples.num_rows;
  const Sampling<Real> sampling{
      problem, plant_tree<Real>(context, points, has_buckets ? largest : 0, num_levels),
      context.scratch().allocate<Real>(points.count),
      context.scratch().allocate<Candidate<Real>>(points.count / kLeafPoints + num_examples + 1)};
  launch(context, sample_kernel<Real>, {num_examples * kThreads, kThreads}, sampling,
         context.faults());
}

}  // namespace

void run(Context& context, const FarthestPoints& problem) {
  if (problem.samples.num_entries == 0) return;
  context.fill_bytes(problem.out, 0, problem.samples.num_entries * 8);
  problem.points.visit([&]<class Real>() { sample_all<Real>(context, problem); });
}

}  // namespace fastsparse::cuda
