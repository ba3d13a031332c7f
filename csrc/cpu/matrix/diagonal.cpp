#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/row_bytes.h"
#include "cpu/row_tasks.h"

namespace fastsparse::cpu {
namespace {

RowTasks whole_row_tasks(const Context& context, const Csr& csr) {
  return {csr, context.num_tasks_for(4 * csr.num_rows + csr.num_entries)};
}

// Returns how many entries of the span lie in `column`, or kNoIndex after reporting a fault.
template <class Index>
FS_INLINE int64_t count_in_column(const Csr& csr, const Index* col, const Span& span,
                                  int64_t column, FaultLog& faults) {
  if (!span.valid) return kNoIndex;
  int64_t count = 0;
  for (int64_t entry = span.begin; entry < span.end; ++entry) {
    if (!in_range(col[entry], csr.num_cols))
      return checked_index(csr.col, entry, csr.num_cols, faults);
    count += col[entry] == column ? 1 : 0;
  }
  return count;
}

// The edit has been counted, and so the pattern checked.
template <class Bytes>
void edit_rows(const ApplyDiagonalEdit edit, int64_t first_row, int64_t end_row, Bytes bytes) {
  const Csr& csr = edit.counted.csr;
  const Diagonal& diagonal = edit.counted.diagonal;
  int64_t to = edit.counted.new_rowptr.as_input("rowptr")[first_row];
  const auto append = [&](int64_t column, const void* values, int64_t from, int64_t identity) {
    if (edit.new_col.wanted()) edit.new_col.set(to, column);
    if (edit.destinations.wanted()) edit.destinations.set(identity, to);
    bytes.copy(edit.new_values, to++, values, from);
  };
  const auto carry = [&](int64_t entry, int64_t column) {
    if (csr.col[entry] != column) {
      append(csr.col[entry], edit.values, entry, entry);
    } else if (edit.destinations.wanted()) {
      edit.destinations.set(entry, kNoIndex);
    }
  };
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t column = diagonal.column_in(row);
    const int64_t end = csr.rowptr[row + 1];
    int64_t entry = csr.rowptr[row];
    if (edit.counted.inserts && diagonal.crosses(row)) {
      for (; entry < end && csr.col[entry] <= column; ++entry) carry(entry, column);
      const int64_t position = row - diagonal.first_row;
      append(column, edit.diagonal_values, position, csr.num_entries + position);
    }
    for (; entry < end; ++entry) carry(entry, column);
  }
}

}  // namespace

void run(Context& context, const CountDiagonalEdit& problem) {
  const RowTasks tasks = whole_row_tasks(context, problem.csr);
  std::vector<int64_t> firsts(tasks.size() + 1);
  // Pointers are first counted from the start of their task, then shifted.
  context.for_each_task(tasks.size(), [&](int64_t task, int /*worker*/) {
    const CountDiagonalEdit edit = problem;
    edit.csr.col.visit([&](const auto* col) {
      int64_t total = 0;
      const int64_t end_row = tasks.end_of(task);
      for (int64_t row = tasks.begin_of(task); row < end_row; ++row) {
        const Span span = checked_span(edit.csr, row, context.faults());
        const int64_t dropped =
            count_in_column(edit.csr, col, span, edit.diagonal.column_in(row), context.faults());
        if (dropped == kNoIndex) return;
        edit.new_rowptr.set(row, total);
        total += span.size() - dropped + (edit.inserts && edit.diagonal.crosses(row) ? 1 : 0);
      }
      firsts[task + 1] = total;
    });
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  context.for_each_task(tasks.size(), [&](int64_t task, int /*worker*/) {
    problem.new_rowptr.visit([&]<class Index>(Index* rowptr) {
      const auto shift = static_cast<Index>(firsts[task]);
      std::for_each(rowptr + tasks.begin_of(task), rowptr + tasks.end_of(task),
                    [shift](Index& pointer) { pointer += shift; });
    });
  });
  problem.new_rowptr.set(problem.csr.num_rows, firsts.back());
  *problem.new_num_entries = firsts.back();
}

void run(Context& context, const ApplyDiagonalEdit& problem) {
  const RowTasks tasks = whole_row_tasks(context, problem.counted.csr);
  context.for_each_task(tasks.size(), [&](int64_t task, int /*worker*/) {
    visit_row_bytes(problem.value_bytes, [&](auto bytes) {
      edit_rows(problem, tasks.begin_of(task), tasks.end_of(task), bytes);
    });
  });
}

}  // namespace fastsparse::cpu
