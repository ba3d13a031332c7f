#pragma once

#include "core/fault.h"
#include "core/views.h"

namespace fastsparse {

// Sorted indices in [0, pointers.size - 1) to pointers.
struct CompressIndex {
  IndexArray index;
  IndexOutput pointers;
};

// The row of every entry. Entries that the pointers need not and do not cover get kNoIndex.
struct ExpandPointers {
  Csr csr;  // its columns are not read
  IndexOutput index;
};

// Turns `count` lengths into count + 1 pointers, in place.
struct PrefixSum {
  int64_t* numbers = nullptr;
  int64_t count = 0;
};

// Checks every index and pointer of a pattern, and finds how far it is sorted.
struct InspectPattern {
  static constexpr int64_t kColumnsUnsorted = 1;  // within some row
  static constexpr int64_t kRowsUnsorted = 2;

  Csr csr;                      // its pointers are absent if `row` is present
  IndexArray row;               // the row of every entry
  int64_t* findings = nullptr;  // device memory; receives the union of the flags that hold
};

// Turns a contiguous (num_slices, length, width) index along the middle axis of a
// (num_slices, bound, width) tensor into offsets: (s * bound + index[s, p, k]) * width + k.
// With one slice of width one, it is a copy that is sure to be in range. A faulty index counts as
// 0.
struct FlattenIndex {
  IndexArray index;
  int64_t num_slices = 1;
  int64_t length = 0;
  int64_t width = 1;
  int64_t bound = 0;
  IndexOutput offsets;
};

// Reports an element of `index` that differs from that of its copy.
struct RequireUnedited {
  IndexArray index;
  IndexArray copy;

  FS_INLINE int64_t size() const { return index.size; }

  template <class Faults>
  FS_INLINE void compute(int64_t position, Faults& faults) const {
    if (index[position] == copy[position]) return;
    faults.report(
        Fault{Fault::Kind::kEdited, index.name, position, index[position], copy[position]});
  }
};

}  // namespace fastsparse
