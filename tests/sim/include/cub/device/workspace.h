#pragma once

#include <cuda_runtime.h>

#define CUB_NS_QUALIFIER ::simulated_cub

namespace simulated_cub {

// CUB's protocol: a call without a workspace asks for its size. A real one uses all of it.
inline cudaError_t with_workspace(void* workspace, size_t& bytes, size_t needed,
                                  cudaStream_t stream, std::vector<const void*> pointers,
                                  int launches, const sim::Work& work) {
  if (workspace == nullptr) {
    bytes = needed;
    return cudaSuccess;
  }
  if (bytes < needed) return cudaErrorUnknown;
  pointers.push_back(workspace);
  return sim::submit(
      stream, pointers,
      [=] {
        std::memset(workspace, sim::kJunk, needed);
        work();
      },
      launches);
}

}  // namespace simulated_cub
