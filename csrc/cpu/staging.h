// Copies a window of a pattern into small arrays that the inner loops can trust.
#pragma once

#include <array>

#include "core/checked.h"
#include "cpu/context.h"
#include "cpu/window.h"

namespace fastsparse::cpu {

using StagedIndices = std::array<int64_t, kWindowEntries + kLookahead>;

// Stages `count` indices from `first` on and the lookahead after them; an absent array is the
// identity. Returns false after reporting one that is not in [0, bound).
bool stage_indices(const IndexArray& indices, int64_t first, int64_t count, int64_t bound,
                   FaultLog& faults, StagedIndices& staged);

// Returns `count` weights from entry `first` on as accumulators, in place or in `buffer`.
// Returns null after reporting a bad element of `weights.index`.
const void* stage_weights(DType dtype, const Weights& weights, int64_t slice, int64_t first,
                          int64_t count, FaultLog& faults, void* buffer);

// Raises unless every pointer is valid.
void check_pointers(Context& context, const Csr& csr);

// Writes the rows of the entries in [begin, end), which checked pointers cover, to out[0], ...
template <class Index>
void expand_rows(const Csr& csr, int64_t begin, int64_t end, Index* out) {
  // Most rows are short. Writing a fixed number of copies, of which the next rows overwrite the
  // spare ones, saves a mispredicted branch for each.
  constexpr int64_t kBurst = 8;
  const IndexArray rowptr = csr.rowptr;
  int64_t entry = begin;
  for (int64_t row = row_of_entry(csr, begin); entry < end; ++row) {
    const int64_t row_end = lesser(rowptr[row + 1], end);
    for (; entry + kBurst <= end; entry += kBurst) {
      for (int64_t copy = 0; copy < kBurst; ++copy)
        out[entry - begin + copy] = static_cast<Index>(row);
      if (entry + kBurst >= row_end) {
        entry = row_end;
        break;
      }
    }
    for (; entry < row_end; ++entry) out[entry - begin] = static_cast<Index>(row);
  }
}

}  // namespace fastsparse::cpu
