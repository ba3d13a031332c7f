#pragma once

#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// The element-wise half of softmax and its gradient; the other half is a reduction. Every array is
// contiguous: `x`, `y` and `out` are (num_slices, num_entries, width) and may be the same memory,
// `group_value` and `group_sum` are (num_slices, num_groups, width). Floating types only.
struct SoftmaxStep {
  // v and s stand for the group's value and sum.
  enum class Formula : uint8_t {
    kSoftmax,         // exp(x - v) / s
    kLogSoftmax,      // (x - v) - log(s)
    kLogSumExp,       // v + log(s), or 0 where s is 0; there is no x, and entry p is group p
    kProduct,         // x * y; there are no groups
    kSoftmaxGrad,     // y * (x - v)
    kLogSoftmaxGrad,  // x - exp(y) * v
  };

  Formula formula = Formula::kSoftmax;
  DType dtype = DType::kFloat32;
  IndexArray index;          // the group of each entry; absent for kLogSumExp and kProduct
  bool allows_gaps = false;  // whether kNoIndex is legal, and gives zeros
  int64_t num_slices = 1;
  int64_t num_entries = 0;
  int64_t num_groups = 0;
  int64_t width = 0;
  const void* x = nullptr;
  const void* y = nullptr;
  const void* group_value = nullptr;
  const void* group_sum = nullptr;  // accumulators
  void* out = nullptr;
};

}  // namespace fastsparse
