#pragma once

#include "core/views.h"
#include "ops/call.h"

namespace fastsparse::ops {

// A tensor read as (slices, rows, width) around one of its axes.
struct Layout {
  Shape shape;
  int64_t row_axis = 0;
  int64_t num_slices = 1;
  int64_t num_rows = 0;
  int64_t width = 1;
  bool slices_are_heads = false;  // (rows, slices, width) in memory

  // The axes before `dim` are slices and those after it are features.
  static Layout around(const Call& call, const Tensor& tensor, const char* name, int64_t dim);
  // (N,), (N, K) or (..., N, K); with `heads`, (N, H, D).
  static Layout of_features(const Call& call, const Tensor& tensor, const char* name, bool heads);

  Layout with_rows(int64_t count) const;

  template <class Pointer>
  StridedRows<Pointer> packed(Pointer data) const {
    if (slices_are_heads) return {data, width, num_slices * width};
    return {data, num_rows * width, width};
  }
};

// Reads the tensor in place if its strides allow that, and from a copy otherwise.
DenseInput dense_input(Call& call, const Tensor& tensor, const char* name, const Layout& layout);

// The values that multiply `x`: one for each entry, or for each entry and head.
Weights weights_of(Call& call, const Tensor& value, const Tensor& x, const Layout& layout,
                   int64_t num_entries);

}  // namespace fastsparse::ops
