#pragma once

#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// For each row and feature, the entry whose message x[col] + edge, or x[col] * edge, is largest or
// smallest, by the rules of core/reducers.h. An empty row gets the number of entries.
struct MessageArgmax {
  DType dtype = DType::kFloat32;
  Csr csr;
  IndexArray edges;  // each entry's row of `edge`; the identity where absent
  DenseInput x;
  DenseInput edge;
  int64_t width = 0;
  bool edge_multiplies = false;
  bool largest = true;
  int64_t* out = nullptr;  // (rows, width)

  // The argmax is the message with the highest rank.
  template <class Acc>
  FS_INLINE Acc rank(Acc of_node, Acc of_edge) const {
    const Acc message = edge_multiplies ? of_node * of_edge : of_node + of_edge;
    return largest ? message : -message;
  }
};

}  // namespace fastsparse
