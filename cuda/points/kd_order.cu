// Orders points from the top of their tree down. A node's points of one example are a *part*, and
// points move only within their part.
//
// A *chunk* is a node that fits in shared memory, where one block halves it down to the leaves. A
// larger node is cut into eight at once by one pass of a sample sort. That leaves the points of a
// bin in any order, so two children overlap by the one bin that they share.
#include "cuda/points/kd_order.h"

#include "core/point_rules.h"
#include "cuda/launch.cuh"

namespace fastsparse::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kBins = kThreads;
constexpr int kChunkBits = 11;
constexpr int kChunk = 1 << kChunkBits;
constexpr int kChildren = 8;

// A point's key along an axis, above bits that tell equal points apart.
using Word = uint64_t;

FS_DEVICE int thread_in_block() {
  return static_cast<int>(threadIdx.x);
}

FS_DEVICE Span common(Span a, Span b) {
  return {greater(a.begin, b.begin), lesser(a.end, b.end)};
}

FS_DEVICE Span chunk_of(const Points& points, int64_t number) {
  return {number * kChunk, lesser((number + 1) * kChunk, points.count)};
}

// `node_size` is a power of two.
FS_DEVICE Span part_at(const Points& points, int64_t position, int64_t node_size) {
  const int64_t begin = position & -node_size;
  return common({begin, begin + node_size}, points.of_example(points.example(position)));
}

// A bitonic sort by the whole block, of each aligned run of `length` words, a power of two. All
// exchanges go one way, so the last run may be short. It begins and ends with a barrier.
FS_DEVICE void sort_runs(Word* words, int count, int length) {
  __syncthreads();
  for (int size = 2; size <= length; size *= 2) {
    for (int step = size / 2; step > 0; step /= 2) {
      const int flipped = 2 * step == size ? size - 1 : step;
      for (int pair = thread_in_block(); pair < count; pair += kThreads) {
        const int low = 2 * pair - (pair & (step - 1));
        const int high = low ^ flipped;
        if (low >= count) break;
        if (high >= count) continue;
        const Word a = words[low];
        const Word b = words[high];
        if (a <= b) continue;
        words[low] = b;
        words[high] = a;
      }
      __syncthreads();
    }
  }
}

// Those of one part. Bin i holds the words from splitter i on, and bin 0 also all below.
template <class Real>
struct Bins {
  Split<Real> split;
  Word splitters[kBins];
  int32_t counts[kBins];
};

struct BinnedPoint {
  int32_t index;
  int32_t bin;
  int32_t rank;  // in the bin
};

// The positions of one part in one chunk.
struct Piece {
  Span part;
  Span positions;
};

// A pass sorts the parts that reach over the end of a chunk. Only one such part begins in each
// chunk, and that chunk's number finds its bins.
template <class Real>
struct Pass {
  Points points;
  int64_t node_size;
  int32_t* order;
  Bins<Real>* bins;
  BinnedPoint* binned;  // by position

  FS_DEVICE Bins<Real>& bins_of(Span part) const { return bins[part.begin / kChunk]; }

  // Of the part that comes from an earlier chunk, or of one that begins here and goes on. It is
  // empty if there is no such part.
  FS_DEVICE Piece piece(int64_t chunk_number, bool begins_here) const {
    const Span chunk = chunk_of(points, chunk_number);
    const Span part = part_at(points, begins_here ? chunk.end - 1 : chunk.begin, node_size);
    const bool exists =
        begins_here ? part.begin >= chunk.begin && part.end > chunk.end : part.begin < chunk.begin;
    return exists ? Piece{part, common(part, chunk)} : Piece{};
  }

  // For a grid with two blocks to a chunk.
  FS_DEVICE Piece own_piece() const { return piece(block_index() / 2, block_index() % 2 == 1); }
};

// Equal points split by index, which lets a search prune them.
template <class Real>
FS_DEVICE Word word_of(const Split<Real>& split, int32_t index) {
  return Word{split.key(index)} << 32 | static_cast<Word>(index);
}

// Draws the splitters. The first pass also numbers the points.
template <class Real>
__global__ __launch_bounds__(kThreads) void splitter_kernel(Pass<Real> pass, bool is_first) {
  __shared__ int32_t sample[kBins];
  __shared__ Word words[kBins];
  const int own = thread_in_block();
  const Span chunk = chunk_of(pass.points, block_index());
  for (int64_t i = chunk.begin + own; is_first && i < chunk.end; i += kThreads) {
    pass.order[i] = static_cast<int32_t>(i);
  }
  const Span part = pass.piece(block_index(), true).part;
  if (part.size() == 0) return;
  // At random, as even steps could meet one column of a lattice.
  const int64_t drawn = part.begin + Random(part.begin, own).below(part.size());
  sample[own] = is_first ? static_cast<int32_t>(drawn) : pass.order[drawn];
  __syncthreads();
  const Split<Real> split(pass.points, kBins, [&](int64_t i) { return sample[i]; });
  words[own] = word_of(split, sample[own]);
  sort_runs(words, kBins, kBins);
  Bins<Real>& bins = pass.bins_of(part);
  if (own == 0) bins.split = split;
  bins.splitters[own] = words[own];
  bins.counts[own] = 0;
}

// Ranks the points of a piece in shared memory, and then claims room for them in each bin.
template <class Real>
__global__ __launch_bounds__(kThreads) void bin_kernel(Pass<Real> pass) {
  __shared__ Word splitters[kBins];
  __shared__ int32_t counts[kBins];
  const auto [part, positions] = pass.own_piece();
  if (part.size() == 0) return;
  const int own = thread_in_block();
  Bins<Real>& bins = pass.bins_of(part);
  const Split<Real> split = bins.split;
  splitters[own] = bins.splitters[own];
  counts[own] = 0;
  __syncthreads();
  for (int64_t i = positions.begin + own; i < positions.end; i += kThreads) {
    const int32_t index = pass.order[i];
    const Word word = word_of(split, index);
    int bin = 0;
    for (int step = kBins / 2; step > 0; step /= 2) bin += splitters[bin + step] <= word ? step : 0;
    pass.binned[i] = {index, bin, atomicAdd(&counts[bin], 1)};
  }
  __syncthreads();
  counts[own] = atomicAdd(&bins.counts[own], counts[own]);
  __syncthreads();
  for (int64_t i = positions.begin + own; i < positions.end; i += kThreads) {
    pass.binned[i].rank += counts[pass.binned[i].bin];
  }
}

template <class Real>
__global__ __launch_bounds__(kThreads) void move_kernel(Pass<Real> pass) {
  __shared__ int32_t starts[kBins];
  const auto [part, positions] = pass.own_piece();
  if (part.size() == 0) return;
  const int own = thread_in_block();
  starts[own] = own > 0 ? pass.bins_of(part).counts[own - 1] : 0;
  __syncthreads();
  for (int step = 1; step < kBins; step *= 2) {
    const int32_t before = own >= step ? starts[own - step] : 0;
    __syncthreads();
    starts[own] += before;
    __syncthreads();
  }
  for (int64_t i = positions.begin + own; i < positions.end; i += kThreads) {
    const BinnedPoint point = pass.binned[i];
    pass.order[part.begin + starts[point.bin] + point.rank] = point.index;
  }
}

// Here a word holds where the point's part begins, its key, and its slot in `indices`.
template <class Real>
__global__ __launch_bounds__(kThreads) void chunk_kernel(Points points, int32_t* order,
                                                         bool is_first) {
  constexpr int kPerThread = kChunk / kThreads;
  __shared__ int32_t indices[kChunk];
  __shared__ uint16_t slots[kChunk];
  __shared__ Word words[kChunk];
  const Span chunk = chunk_of(points, block_index());
  const auto count = static_cast<int>(chunk.size());
  const int own = thread_in_block();
  for (int i = own; i < count; i += kThreads) {
    indices[i] = is_first ? static_cast<int32_t>(chunk.begin + i) : order[chunk.begin + i];
    slots[i] = static_cast<uint16_t>(i);
  }
  for (int node_size = kChunk; node_size > kLeafPoints; node_size /= 2) {
    if (count <= node_size / 2) continue;
    __syncthreads();
    // A thread takes consecutive points, which mostly share a split.
    for (int i = own * kPerThread, end = lesser(i + kPerThread, count); i < end;) {
      const Span part = part_at(points, chunk.begin + i, node_size);
      const int64_t first = part.begin - chunk.begin;
      const Split<Real> split(points, part.size(),
                              [&](int64_t j) { return indices[slots[first + j]]; });
      for (; i < end && chunk.begin + i < part.end; ++i) {
        const Word key = static_cast<Word>(first) << 32 | split.key(indices[slots[i]]);
        words[i] = key << kChunkBits | slots[i];
      }
    }
    sort_runs(words, count, node_size);
    for (int i = own; i < count; i += kThreads) slots[i] = static_cast<uint16_t>(words[i] % kChunk);
  }
  for (int i = own; i < count; i += kThreads) order[chunk.begin + i] = indices[slots[i]];
}

}  // namespace

template <class Real>
const int32_t* kd_order(Context& context, const Points& points, int64_t largest) {
  Scratch& scratch = context.scratch();
  auto* order = scratch.allocate<int32_t>(points.count);
  const int64_t num_chunks = ceil_div(points.count, kChunk);
  const Threads chunks{num_chunks * kThreads, kThreads};
  const Threads pieces{2 * chunks.count, kThreads};
  if (num_chunks > 1) {
    // The first pass takes whole examples, wherever they lie among the nodes.
    constexpr int64_t kAllPoints = int64_t{1} << 31;
    Pass<Real> pass{points, kAllPoints, order, scratch.allocate<Bins<Real>>(num_chunks - 1),
                    scratch.allocate<BinnedPoint>(points.count)};
    int64_t child_size = kChunk;
    while (child_size * kChildren < largest) child_size *= kChildren;
    for (; child_size >= kChunk; pass.node_size = child_size, child_size /= kChildren) {
      launch(context, splitter_kernel<Real>, chunks, pass, pass.node_size == kAllPoints);
      launch(context, bin_kernel<Real>, pieces, pass);
      launch(context, move_kernel<Real>, pieces, pass);
    }
  }
  launch(context, chunk_kernel<Real>, chunks, points, order, num_chunks == 1);
  return order;
}

template const int32_t* kd_order<float>(Context&, const Points&, int64_t);
template const int32_t* kd_order<double>(Context&, const Points&, int64_t);

}  // namespace fastsparse::cuda
