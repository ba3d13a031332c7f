// Checked reads of indices and pointers. `Faults` is a device's sink: it has `report(Fault)`.
#pragma once

#include "core/arithmetic.h"
#include "core/fault.h"
#include "core/views.h"

namespace fastsparse {

inline constexpr int64_t kNoIndex = -1;

// Returns array[position], or reports it and returns kNoIndex unless it lies in [0, bound).
template <class Faults>
FS_INLINE int64_t checked_index(const IndexArray& array, int64_t position, int64_t bound,
                                Faults& faults) {
  const int64_t value = array[position];
  if (in_range(value, bound)) return value;
  faults.report(Fault{Fault::Kind::kIndex, array.name, position, value, 0, bound - 1});
  return kNoIndex;
}

// The entries of one row. An invalid span is empty.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  bool valid = true;

  FS_INLINE int64_t size() const { return end - begin; }
};

template <class Faults>
FS_INLINE bool check_pointer(const Csr& csr, int64_t position, int64_t value, int64_t previous,
                             Faults& faults) {
  const int64_t lowest =
      csr.covers_entries && position == csr.num_rows ? csr.num_entries : previous;
  const int64_t highest = csr.covers_entries && position == 0 ? 0 : csr.num_entries;
  if (lowest <= value && value <= highest) return true;
  faults.report(Fault{Fault::Kind::kPointer, csr.rowptr.name, position, value, lowest, highest});
  return false;
}

template <class Faults>
FS_INLINE Span checked_span(const Csr& csr, int64_t row, Faults& faults) {
  const int64_t begin = csr.rowptr[row];
  const int64_t end = csr.rowptr[row + 1];
  if (check_pointer(csr, row, begin, 0, faults) &&
      check_pointer(csr, row + 1, end, begin, faults)) {
    return {begin, end, true};
  }
  return {0, 0, false};
}

// The last row whose pointer is at most `entry`, or row 0. Whatever the pointers hold, the result
// is a row of a matrix that has any.
FS_INLINE int64_t row_of_entry(const Csr& csr, int64_t entry) {
  int64_t low = 0;
  int64_t high = csr.num_rows;
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (csr.rowptr[middle] <= entry ? low : high) = middle;
  }
  return low;
}

}  // namespace fastsparse
