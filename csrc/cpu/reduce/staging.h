// Copies a window of a pattern into small arrays that the inner loops can trust.
#pragma once

#include <algorithm>
#include <array>

#include "core/checked.h"
#include "cpu/context.h"
#include "cpu/reduce/window.h"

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

// All the weights of one slice, without a permutation: in place, or in scratch memory.
Weights in_entry_order(Context& context, const GatherReduce& problem);

// Raises unless every pointer is valid.
void check_pointers(Context& context, const Csr& csr);

// Writes the rows of the entries in [begin, end), which checked pointers cover, to out[0], ...
template <class Index>
void expand_rows(const Csr& csr, int64_t begin, int64_t end, Index* out) {
  // Most rows are short. Writing a fixed number of copies, of which the next rows overwrite the
  // spare ones, saves a mispredicted branch for each.
  constexpr int64_t kBurst = 8;
  if (begin == end) return;
  csr.rowptr.visit([=, first_row = row_of_entry(csr, begin)](const auto* rowptr) {
    int64_t row = first_row;
    int64_t entry = begin;
    for (; rowptr[row + 1] <= end - kBurst; ++row) {
      const int64_t row_end = rowptr[row + 1];
      std::fill_n(out + (entry - begin), kBurst, static_cast<Index>(row));
      for (entry += kBurst; entry < row_end; entry += kBurst) {
        std::fill_n(out + (entry - begin), kBurst, static_cast<Index>(row));
      }
      entry = row_end;
    }
    for (; entry < end; ++row) {
      const int64_t row_end = lesser<int64_t>(rowptr[row + 1], end);
      for (; entry < row_end; ++entry) out[entry - begin] = static_cast<Index>(row);
    }
  });
}

}  // namespace fastsparse::cpu
