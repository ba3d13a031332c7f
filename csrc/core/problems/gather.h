#pragma once

#include "core/views.h"

namespace fastsparse {

// out[s, p, :] = x[s, index[p], :], for elements of any type.
struct Gather {
  IndexArray index;
  int64_t num_rows = 0;      // of x
  bool allows_gaps = false;  // whether kNoIndex is legal, and gives a row of zeros
  DenseInput x;
  DenseOutput out;
  int64_t num_slices = 1;
  int64_t width = 0;
  int64_t element_bytes = 0;  // 1, 2, 4, 8 or 16
  bool floating = false;      // a faulty row is then filled with set bits, a NaN in every format

  // out[p] = source[order[p]], where `out` has the width of `source`.
  static Gather of_indices(const IndexArray& source, const IndexArray& order,
                           const IndexOutput& out) {
    return {.index = order,
            .num_rows = source.size,
            .x = {source.data, 0, 1},
            .out = {out.data, 0, 1},
            .width = 1,
            .element_bytes = source.is_64_bit ? 8 : 4};
  }
};

}  // namespace fastsparse
