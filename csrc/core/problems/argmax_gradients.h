// The gradients of a min or max product. Each element of the product sends its gradient along the
// entry that is its argmax (or argmin), and sends none if that is no entry. Floating types only.
#pragma once

#include "core/checked.h"
#include "core/problems/reduce.h"

namespace fastsparse {

// out[s, c, k] = sum of weight(e, s) * grad[s, r, k] over the rows r whose e = argmax[s, r, k] lies
// in column c.
struct ArgmaxGradientOfX {
  DType dtype = DType::kFloat32;
  IndexArray col;
  int64_t num_rows = 0;
  int64_t num_cols = 0;
  Weights weights;    // without an index
  DenseInput argmax;  // int64
  DenseInput grad;
  int64_t num_slices = 1;
  int64_t width = 0;
  DenseOutput out;

  // What `entry` carries from an element of `row` whose argmax it is.
  template <class T>
  FS_INLINE Accumulator<T> term(int64_t entry, int64_t slice, int64_t row, int64_t feature) const {
    const auto sent = widen(static_cast<const T*>(grad.data)[grad.offset(slice, row) + feature]);
    if (weights.data == nullptr) return sent;
    const int64_t place = entry * weights.entry_stride + slice * weights.slice_stride;
    return sent * widen(static_cast<const T*>(weights.data)[place]);
  }

  FS_INLINE int64_t argmax_at(int64_t slice, int64_t row, int64_t feature) const {
    return static_cast<const int64_t*>(argmax.data)[argmax.offset(slice, row) + feature];
  }
};

// out[e, s] = sum of grad[s, r, k] * x[s, col[e], k] over the features k of row r whose argmax
// is its entry e. A row adds only to its own entries, so its work does not grow with their number.
struct ArgmaxGradientOfValues {
  DType dtype = DType::kFloat32;
  Csr csr;
  DenseInput argmax;  // int64
  DenseInput grad;
  DenseInput x;
  int64_t num_slices = 1;
  int64_t width = 0;
  bool sum_slices = true;
  void* out = nullptr;  // contiguous accumulators, shaped as in Sddmm

  FS_INLINE int64_t outputs_per_entry() const { return sum_slices ? 1 : num_slices; }
  FS_INLINE int64_t size() const { return csr.num_rows * outputs_per_entry(); }

  // Adds to an `out` that starts as zeros.
  template <class T, class Faults>
  FS_INLINE void compute(int64_t item, Faults& faults) const {
    const int64_t row = item / outputs_per_entry();
    const int64_t output = item % outputs_per_entry();
    const Span span = checked_span(csr, row, faults);
    auto* sums = static_cast<Accumulator<T>*>(out) + output;
    for (int64_t slice = output; slice < (sum_slices ? num_slices : output + 1); ++slice) {
      const auto* entries = static_cast<const int64_t*>(argmax.data) + argmax.offset(slice, row);
      const T* sent = static_cast<const T*>(grad.data) + grad.offset(slice, row);
      for (int64_t k = 0; k < width; ++k) {
        const int64_t entry = entries[k];
        if (entry < span.begin || entry >= span.end) continue;
        const int64_t column = checked_index(csr.col, entry, csr.num_cols, faults);
        sums[entry * outputs_per_entry()] +=
            column == kNoIndex
                ? NAN
                : widen(sent[k]) *
                      widen(static_cast<const T*>(x.data)[x.offset(slice, column) + k]);
      }
    }
  }
};

}  // namespace fastsparse
