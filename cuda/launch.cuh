// Launches by thread count, and the 64-bit numbering that goes with them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/arithmetic.h"
#include "cuda/context.h"
#include "cuda/status.h"

#define FS_DEVICE __device__ __forceinline__

namespace fastsparse::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

// How many threads to run. The count is rounded up to whole blocks, so kernels test their index.
struct Threads {
  int64_t count = 0;
  int per_block = 256;
  int64_t shared_bytes = 0;  // of each block's `dynamic_shared_memory`
};

inline Threads warps(int64_t count, int per_block = 4) {
  return {count * kWarpSize, per_block * kWarpSize};
}

FS_DEVICE int64_t block_index() {
  return static_cast<int64_t>(uint64_t{blockIdx.y} * gridDim.x + blockIdx.x);
}

FS_DEVICE int64_t thread_index() {
  return block_index() * blockDim.x + threadIdx.x;
}

// The whole warp calls this together. The shuffle tells the compiler that all lanes agree, so that
// it sees no divergence in branches on the result.
FS_DEVICE int64_t warp_index() {
  const unsigned in_block = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  return block_index() * (blockDim.x / kWarpSize) + in_block;
}

#ifdef __CUDACC__  // the simulation has its own
FS_DEVICE void* dynamic_shared_memory() {
  extern __shared__ uint4 memory[];
  return memory;
}
#endif

// Queues `kernel` on the context's stream, unless there are no threads to run.
template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), Threads threads,
            const Arguments&... arguments) {
  if (threads.count == 0) return;
  const int64_t blocks = ceil_div(threads.count, threads.per_block);
  const int64_t layers = ceil_div(blocks, INT32_MAX);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(ceil_div(blocks, layers), layers);
  config.blockDim = dim3(threads.per_block);
  config.dynamicSmemBytes = threads.shared_bytes;
  config.stream = context.stream();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

}  // namespace fastsparse::cuda
