#pragma once

#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// The dot product of a[s, row(e), :] and b[s, col[e], :] for every entry e. Floating types only.
struct Sddmm {
  DType dtype = DType::kFloat32;
  Csr csr;
  DenseInput a;
  DenseInput b;
  int64_t num_slices = 1;
  int64_t width = 0;
  bool sum_slices = true;
  void* out = nullptr;  // contiguous: (num_entries) if summed, else (num_entries, num_slices)
};

}  // namespace fastsparse
