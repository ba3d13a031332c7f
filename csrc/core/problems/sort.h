#pragma once

#include "core/views.h"

namespace fastsparse {

// A stable sort of keys in [0, bound). The two optional outputs cost nothing unless wanted, so a
// huge bound needs no memory of its size.
struct IndexSort {
  IndexArray keys;
  int64_t bound = 0;
  IndexOutput order;        // the position that each sorted key came from
  IndexOutput sorted_keys;  // optional
  IndexOutput pointers;     // optional: bound + 1 offsets into `order`
};

// The same pattern in compressed columns. `row` and `order` have one width.
struct Transpose {
  Csr csr;
  IndexOutput colptr;
  IndexOutput row;
  IndexOutput order;  // the entry of `csr` that each transposed entry came from
};

}  // namespace fastsparse
