// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <numeric>

#include "workspace.h"

namespace simulated_cub {

struct DeviceScan {
  template <class T>
  static cudaError_t ExclusiveSum(void* workspace, size_t& bytes, const T* in, T* out,
                                  int64_t count, cudaStream_t stream) {
    return with_workspace(workspace, bytes, 1 + count / 64, stream, {in, out}, 2, [=] {
      const std::vector<T> numbers(in, in + count);
      std::exclusive_scan(numbers.begin(), numbers.end(), out, T{0});
    });
  }
};

}  // namespace simulated_cub
// NOLINTEND(readability-identifier-naming)
