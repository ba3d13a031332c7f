#pragma once

#include "core/arithmetic.h"
#include "core/views.h"

namespace fastsparse {

// The positions (r, r + offset) of a matrix, numbered from 0.
struct Diagonal {
  int64_t first_row = 0;
  int64_t first_col = 0;
  int64_t length = 0;

  static Diagonal of(const Csr& csr, int64_t offset) {
    if (offset <= -csr.num_rows || offset >= csr.num_cols) return {};
    const int64_t first_row = greater<int64_t>(-offset, 0);
    const int64_t first_col = greater<int64_t>(offset, 0);
    return {first_row, first_col, lesser(csr.num_rows - first_row, csr.num_cols - first_col)};
  }

  FS_INLINE bool crosses(int64_t row) const { return in_range(row - first_row, length); }

  // The column of its position in `row`, or -1, which equals no valid column.
  FS_INLINE int64_t column_in(int64_t row) const {
    return crosses(row) ? row - first_row + first_col : -1;
  }
};

// An edit drops every entry on the diagonal. If it inserts, each position then gets one new entry,
// in front of the row's first entry with a greater column. This step finds the new pointers.
struct CountDiagonalEdit {
  Csr csr;
  Diagonal diagonal;
  bool inserts = false;
  IndexOutput new_rowptr;
  int64_t* new_num_entries = nullptr;  // device memory
};

// Writes the edited entries. Values are opaque, contiguous runs of `value_bytes` bytes.
struct ApplyDiagonalEdit {
  CountDiagonalEdit counted;
  int64_t new_num_entries = 0;  // the capacity of `new_col` and `new_values`
  int64_t value_bytes = 0;      // 0 without values
  const void* values = nullptr;
  const void* diagonal_values = nullptr;
  IndexOutput new_col;  // optional
  void* new_values = nullptr;
  // Optional: where each old entry went (kNoIndex if dropped), then each inserted one.
  IndexOutput destinations;
};

}  // namespace fastsparse
