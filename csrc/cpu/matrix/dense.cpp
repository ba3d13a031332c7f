#include "cpu/matrix/dense.h"

#include <algorithm>
#include <cstddef>

#include "cpu/reduce/staging.h"
#include "cpu/row_bytes.h"

namespace fastsparse::cpu {

void csr_to_dense(Context& context, const Csr& csr, int64_t cell_bytes, const void* values,
                  void* dense) {
  const int64_t row_bytes = csr.num_cols * cell_bytes;
  context.for_each_range(csr.num_rows, 1 + row_bytes / 16, [&](int64_t begin, int64_t end) {
    visit_row_bytes(cell_bytes, [&](auto cell) {
      for (int64_t row = begin; row < end; ++row) {
        std::byte* cells = static_cast<std::byte*>(dense) + row * row_bytes;
        std::fill_n(cells, row_bytes, std::byte{0});
        const Span span = checked_span(csr, row, context.faults());
        for (int64_t entry = span.begin; entry < span.end; ++entry) {
          const int64_t col = checked_index(csr.col, entry, csr.num_cols, context.faults());
          if (col == kNoIndex) return;
          cell.copy(cells, col, values, entry);
        }
      }
    });
  });
}

void sparse_mask(Context& context, const Csr& csr, int64_t cell_bytes, const void* dense,
                 void* values) {
  if (csr.num_rows == 0) return;
  check_pointers(context, csr);
  const RowBytes<0> cell{cell_bytes};
  const int64_t num_tasks = lesser<int64_t>(context.num_tasks_for(csr.num_entries),
                                            lesser<int64_t>(context.num_threads(), csr.num_rows));
  // For each task and column, the latest row that has had an entry there.
  auto* latest_rows = context.scratch().allocate<int64_t>(num_tasks * csr.num_cols);
  const int64_t share = ceil_div(csr.num_rows, num_tasks);
  context.for_each_task(num_tasks, [&](int64_t task, int /*worker*/) {
    int64_t* latest = latest_rows + task * csr.num_cols;
    std::fill_n(latest, csr.num_cols, kNoIndex);
    for (int64_t row = task * share; row < lesser((task + 1) * share, csr.num_rows); ++row) {
      for (int64_t entry = csr.rowptr[row + 1]; entry-- > csr.rowptr[row];) {
        const int64_t col = checked_index(csr.col, entry, csr.num_cols, context.faults());
        if (col == kNoIndex) return;
        if (latest[col] == row) {
          std::fill_n(static_cast<std::byte*>(values) + entry * cell_bytes, cell_bytes,
                      std::byte{0});
        } else {
          cell.copy(values, entry, dense, row * csr.num_cols + col);
        }
        latest[col] = row;
      }
    }
  });
}

}  // namespace fastsparse::cpu
