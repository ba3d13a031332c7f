#pragma once

#include "core/reducers.h"
#include "core/views.h"

namespace fastsparse {

// The factor of entry e in slice s is data[index[e] * entry_stride + s * slice_stride].
struct Weights {
  const void* data = nullptr;  // of the problem's dtype; null means ones
  int64_t entry_stride = 1;
  int64_t slice_stride = 0;
  IndexArray index;  // values in [0, num_entries); where absent, the identity
};

// What weights with an index, and one for each entry, held at some earlier time. A device may read
// `in_entry_order` in their place once it has found `source` to equal them, bit for bit.
struct KeptWeights {
  const void* source = nullptr;
  const void* in_entry_order = nullptr;
};

// output[s, r, :] = reduction over the entries e of row r of weight(e, s) * x[s, col[e], :].
// This is spmm, a segment reduction (no columns) and a sorted scatter (a permutation as columns).
struct GatherReduce {
  DType dtype = DType::kFloat32;
  Csr csr;
  Weights weights;
  DenseInput x;
  int64_t num_slices = 1;
  int64_t width = 0;
  ReduceOutput output;
  bool tag_by_column = false;  // an argmin or argmax is a column, not an entry
  // The most entries in any row, or negative if unknown. A wrong one costs only time.
  int64_t longest_row = -1;
  KeptWeights kept_weights{};
};

// output[s, r, :] = reduction over the positions p with index[p] == r of x[s, p, :], tagged by p.
struct Scatter {
  DType dtype = DType::kFloat32;
  IndexArray index;
  int64_t num_groups = 0;
  DenseInput x;
  int64_t num_slices = 1;
  int64_t width = 0;
  ReduceOutput output;
  bool may_vary = false;  // the rounding of a sum, from run to run

  // The groups as rows, once the index is sorted. `order` is absent if it was in order already.
  Csr groups(const IndexArray& pointers, const IndexArray& order) const {
    return {pointers, order, num_groups, index.size, index.size, false};
  }

  // The same reduction over such rows.
  GatherReduce over(const Csr& groups) const {
    return {.dtype = dtype,
            .csr = groups,
            .weights = {},
            .x = x,
            .num_slices = num_slices,
            .width = width,
            .output = output,
            .tag_by_column = true};
  }
};

}  // namespace fastsparse
