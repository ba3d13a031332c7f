// Non-owning views of device memory. Sizes and strides count elements.
#pragma once

#include <cstdint>

#include "core/inline.h"

namespace fastsparse {

// A contiguous int32 or int64 array. The width is a run-time property, which keeps it out of every
// kernel's template parameters; the few loops where that shows use `visit`.
struct IndexArray {
  const void* data = nullptr;
  int64_t size = 0;
  bool is_64_bit = true;
  // The argument's name in error messages: a host string literal. Null marks an absent array.
  const char* name = nullptr;

  FS_INLINE bool present() const { return name != nullptr; }

  FS_INLINE int64_t operator[](int64_t position) const {
    return is_64_bit ? static_cast<const int64_t*>(data)[position]
                     : static_cast<const int32_t*>(data)[position];
  }

  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return is_64_bit ? visitor(static_cast<const int64_t*>(data))
                     : visitor(static_cast<const int32_t*>(data));
  }
};

// An index array to be written. Null `data` marks one that the caller does not want.
struct IndexOutput {
  void* data = nullptr;
  int64_t size = 0;
  bool is_64_bit = true;

  FS_INLINE bool wanted() const { return data != nullptr; }

  FS_INLINE void set(int64_t position, int64_t value) const {
    if (is_64_bit) {
      static_cast<int64_t*>(data)[position] = value;
    } else {
      static_cast<int32_t*>(data)[position] = static_cast<int32_t>(value);
    }
  }

  FS_INLINE IndexArray as_input(const char* name) const { return {data, size, is_64_bit, name}; }

  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return is_64_bit ? visitor(static_cast<int64_t*>(data)) : visitor(static_cast<int32_t*>(data));
  }
};

// Whether every value up to and including `largest` needs the wider index type.
FS_INLINE constexpr bool needs_64_bits(int64_t largest) {
  return largest > INT32_MAX;
}

// The pattern of a matrix in compressed rows. Columns may repeat and come in any order. Nothing
// about the contents is trusted: see core/checked.h.
struct Csr {
  IndexArray rowptr;  // num_rows + 1 pointers
  IndexArray col;     // where absent, entry e lies in column e
  int64_t num_rows = 0;
  int64_t num_cols = 0;
  int64_t num_entries = 0;
  // Whether the pointers must run from 0 to num_entries. Segments may leave out both ends.
  bool covers_entries = true;
};

// A stack of dense matrices whose rows are contiguous. A slice is one batch element of a
// (B, N, K) tensor or one head of an (N, H, D) tensor: only the strides differ.
template <class Pointer>
struct StridedRows {
  Pointer data = nullptr;
  int64_t slice_stride = 0;
  int64_t row_stride = 0;

  FS_INLINE int64_t offset(int64_t slice, int64_t row) const {
    return slice * slice_stride + row * row_stride;
  }
};

using DenseInput = StridedRows<const void*>;
using DenseOutput = StridedRows<void*>;

}  // namespace fastsparse
