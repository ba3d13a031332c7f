#pragma once

#include "core/dtype.h"
#include "core/views.h"
#include "cuda/context.h"

namespace fastsparse::cuda {

struct DenseShape {
  DType dtype;
  int64_t num_slices;
  int64_t num_rows;
  int64_t width;

  int64_t row_bytes() const { return width * element_bytes(dtype); }
};

// Whether `num_gathers` reads of whole rows repay a copy that lets them use 16-byte loads.
bool repays_padding(const Context& context, const DenseShape& shape, int64_t num_gathers);

// Copies floating rows to scratch memory, where each is filled with zeros up to a multiple of
// `alignment` bytes, itself a multiple of 16.
DenseInput pad_rows(Context& context, const DenseInput& rows, const DenseShape& shape,
                    int64_t alignment);

}  // namespace fastsparse::cuda
