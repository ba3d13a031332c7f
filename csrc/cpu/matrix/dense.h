// Copies between the values of a matrix and the cells of its dense form, for elements of any type.
// Of the entries that share a cell, only the last counts. The two copies are each other's adjoint.
#pragma once

#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

// `dense` is (num_rows, num_cols) cells, of which those without an entry are zeroed.
void csr_to_dense(Context& context, const Csr& csr, int64_t cell_bytes, const void* values,
                  void* dense);

// An entry that does not count is zeroed.
void sparse_mask(Context& context, const Csr& csr, int64_t cell_bytes, const void* dense,
                 void* values);

}  // namespace fastsparse::cpu
