#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace fastsparse::cuda {

// Every runtime call and every launch goes through here. `action` completes "could not ...".
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or CUB would take it for its own in the next call
  throw std::runtime_error(std::string("fastsparse: CUDA could not ") + action + ": " +
                           cudaGetErrorString(status));
}

}  // namespace fastsparse::cuda
