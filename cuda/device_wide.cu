#include "cuda/device_wide.h"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/status.h"

// The build wraps CUB's namespace, or its static caches would collide with those in libtorch.
namespace cub = CUB_NS_QUALIFIER;

namespace fastsparse::cuda {
namespace {

// CUB is called twice: without a workspace it only reports how large one must be.
template <class Algorithm>
void run_with_workspace(Context& context, const char* action, Algorithm algorithm) {
  size_t bytes = 0;
  check(algorithm(nullptr, bytes), action);
  check(algorithm(context.scratch().allocate_bytes(static_cast<int64_t>(bytes)), bytes), action);
}

}  // namespace

template <class Word>
KeyedValues<Word> radix_sort(Context& context, KeyedValues<Word> pairs, int64_t count, int bits) {
  if (count <= 1 || bits == 0) return pairs;
  cub::DoubleBuffer<Word> keys(pairs.keys, context.scratch().allocate<Word>(count));
  cub::DoubleBuffer<Word> values(pairs.values, context.scratch().allocate<Word>(count));
  run_with_workspace(context, "sort", [&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, values, static_cast<Word>(count),
                                           0, bits, context.stream());
  });
  return {keys.Current(), values.Current()};
}

template KeyedValues<uint32_t> radix_sort(Context&, KeyedValues<uint32_t>, int64_t, int);
template KeyedValues<uint64_t> radix_sort(Context&, KeyedValues<uint64_t>, int64_t, int);

void exclusive_sum(Context& context, int64_t* numbers, int64_t count) {
  run_with_workspace(context, "scan", [&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(workspace, bytes, numbers, numbers, count,
                                         context.stream());
  });
}

}  // namespace fastsparse::cuda
