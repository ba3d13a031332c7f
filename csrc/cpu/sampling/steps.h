// The steps from which the samplers are put together.
#pragma once

#include "core/checked.h"
#include "cpu/sampling/numbering.h"
#include "cpu/sampling/picker.h"
#include "cpu/sampling/samplers.h"

namespace fastsparse::cpu {

inline constexpr int64_t kBytesPerEdge = 3 * sizeof(int64_t);

// Refuses to draw `fanout` neighbours with replacement for each of `num_rows` if they cannot fit.
void require_room_for_draws(int64_t num_rows, int64_t fanout, ThrowingFaults faults);

// A copy of `indices`, which must lie in [0, bound).
Ids checked_ids(const IndexArray& indices, int64_t bound, ThrowingFaults faults);

// The entries of a sampled node, which must be a row of the matrix. `position` is its number.
template <class Faults>
FS_INLINE Span entries_of(const Csr& csr, int64_t node, int64_t position, Faults& faults) {
  if (!in_range(node, csr.num_rows)) {
    faults.report({Fault::Kind::kIndex, "the sampled nodes", position, node, 0, csr.num_rows - 1});
    return {};
  }
  return checked_span(csr, node, faults);
}

// Appends the columns of the entries that do not have theirs yet.
void read_columns(const Csr& csr, const Ids& entries, Ids& columns, ThrowingFaults faults);

// Appends every edge from `rows` to a node that `columns` has numbered.
void add_induced_edges(const Csr& csr, const Ids& rows, Numbering& columns, Edges& edges,
                       ThrowingFaults faults);

}  // namespace fastsparse::cpu
