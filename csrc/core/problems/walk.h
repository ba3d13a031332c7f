#pragma once

#include "core/views.h"

namespace fastsparse {

// One walk from each start. A step moves along an entry of the current row, and stays put in an
// empty row or at a fault. A faulty start counts as 0; the matrix has a row 0.
//
// The first step is uniform. Later ones weigh an entry by 1 / p if it leads back to the previous
// node, by 1 if it leads to a column of that node's row, and otherwise by 1 / q.
struct RandomWalk {
  Csr csr;
  IndexArray start;
  int64_t length = 0;
  const int64_t* seed = nullptr;  // device memory
  int64_t* nodes = nullptr;       // (start.size, length + 1)
  int64_t* entries = nullptr;     // optional: (start.size, length), with -1 for staying put
  double p = 1;
  double q = 1;
  // Columns that ascend within each row allow a binary search. Either of these can vouch for it.
  bool columns_ascend = false;
  const int64_t* inspection = nullptr;  // the flags of InspectPattern, in device memory
};

}  // namespace fastsparse
