#include "cpu/sampling/steps.h"

#include "cpu/memory_limit.h"
#include "cpu/sampling/prefetch.h"

namespace fastsparse::cpu {

void require_room_for_draws(int64_t num_rows, int64_t fanout, ThrowingFaults faults) {
  if (num_rows == 0 || fanout <= most_items(kBytesPerEdge) / num_rows) return;
  refuse_result(faults.operator_name, "the sample would have " + std::to_string(fanout) +
                                          " edges for each of " + std::to_string(num_rows) +
                                          " nodes");
}

Ids checked_ids(const IndexArray& indices, int64_t bound, ThrowingFaults faults) {
  Ids ids(indices.size);
  for (int64_t i = 0; i < indices.size; ++i) ids[i] = checked_index(indices, i, bound, faults);
  return ids;
}

void read_columns(const Csr& csr, const Ids& entries, Ids& columns, ThrowingFaults faults) {
  const IndexArray col = csr.col;
  const int64_t first = std::ssize(columns);
  const int64_t last = std::ssize(entries);
  columns.resize(last);
  for (int64_t i = first; i < last; ++i) {
    prefetch(col, entries[lesser(i + 2 * kPrefetchDistance, last - 1)]);
    columns[i] = checked_index(col, entries[i], csr.num_cols, faults);
  }
}

void add_induced_edges(const Csr& csr, const Ids& rows, Numbering& columns, Edges& edges,
                       ThrowingFaults faults) {
  constexpr int64_t kSpareEdges = 256;
  const IndexArray col = csr.col;
  const int64_t num_rows = std::ssize(rows);
  std::vector<Span> spans(num_rows);
  int64_t lookups = 0;
  for (int64_t row = 0; row < num_rows; ++row) {
    spans[row] = entries_of(csr, rows[row], row, faults);
    lookups += spans[row].size();
  }
  columns.expect(lookups);
  // Whether an edge stays is a toss-up, so each is written and only the count depends on that.
  int64_t count = edges.size();
  const auto resize = [&edges](int64_t size) {
    for (Ids* part : {&edges.row, &edges.col, &edges.entry}) part->resize(size);
  };
  for (int64_t row = 0; row < num_rows; ++row) {
    prefetch(col, spans[lesser(row + kPrefetchDistance / 2, num_rows - 1)].begin);
    const Span span = spans[row];
    if (count + span.size() > edges.size()) resize(count + span.size() + kSpareEdges);
    for (int64_t entry = span.begin; entry < span.end; ++entry) {
      const int64_t number = columns.find(checked_index(col, entry, csr.num_cols, faults));
      edges.row[count] = row;
      edges.col[count] = number;
      edges.entry[count] = entry;
      count += number != kNoIndex ? 1 : 0;
    }
  }
  resize(count);
}

}  // namespace fastsparse::cpu
