#include "cpu/sort/indices.h"

#include <algorithm>
#include <atomic>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

// Reports the first index in [begin, end) that is out of range or below its predecessor.
void report_unsorted(const IndexArray index, int64_t begin, int64_t end, int64_t bound,
                     FaultLog& faults) {
  int64_t previous = begin == 0 ? 0 : index[begin - 1];
  for (int64_t position = begin; position < end; ++position) {
    const int64_t value = checked_index(index, position, bound, faults);
    if (value == kNoIndex) return;
    if (value < previous) {
      faults.report({Fault::Kind::kUnsorted, index.name, position, value, previous, bound - 1});
      return;
    }
    previous = value;
  }
}

// Writes the pointers of the rows that start in [begin, end).
template <class Index>
void compress_range(const Index* index, int64_t begin, int64_t end, const IndexOutput pointers) {
  constexpr int64_t kLongRun = 128;
  const int64_t taken = begin == 0 ? -1 : index[begin - 1];
  int64_t later = index[end - 1];
  if (later - taken < (end - begin) / kLongRun) {
    for (int64_t row = taken + 1; row <= later; ++row) {
      pointers.set(row, std::lower_bound(index + begin, index + end, row) - index);
    }
    return;
  }
  // Going backwards, every entry writes its row's pointer and the first one's stays, so no branch
  // depends on where a row ends.
  int64_t position = end - 1;
  for (; position >= begin && index[position] > taken; --position) {
    const int64_t row = index[position];
    for (int64_t empty = row + 1; empty < later; ++empty) pointers.set(empty, position + 1);
    pointers.set(row, position);
    later = row;
  }
  for (int64_t empty = taken + 1; empty < later; ++empty) pointers.set(empty, position + 1);
}

void fill(Context& context, const IndexOutput& output, int64_t begin, int64_t end, int64_t value) {
  context.for_each_range(end - begin, 1, [=](int64_t first, int64_t last) {
    for (int64_t position = first; position < last; ++position) output.set(begin + position, value);
  });
}

int64_t inspect_range(const InspectPattern& problem, int64_t begin, int64_t end, FaultLog& faults) {
  const Csr& csr = problem.csr;
  StagedIndices row;
  StagedIndices col;
  bool rows_unsorted = false;
  bool columns_unsorted = false;
  // Windows overlap by one entry, so that every neighbouring pair is in one of them.
  for (int64_t first = begin; first < end; first += kWindowEntries - 1) {
    const int64_t count = lesser(kWindowEntries, lesser(end + 1, csr.num_entries) - first);
    if (!problem.row.present()) {
      expand_rows(csr, first, first + count, row.data());
    } else if (!stage_indices(problem.row, first, count, csr.num_rows, faults, row)) {
      break;
    }
    if (!stage_indices(csr.col, first, count, csr.num_cols, faults, col)) break;
    for (int64_t i = 1; i < count; ++i) {
      rows_unsorted |= row[i] < row[i - 1];
      const bool descends = col[i] < col[i - 1];
      columns_unsorted |= row[i] == row[i - 1] && descends;
    }
  }
  return (rows_unsorted ? InspectPattern::kRowsUnsorted : 0) |
         (columns_unsorted ? InspectPattern::kColumnsUnsorted : 0);
}

}  // namespace

bool compress_if_sorted(Context& context, const CompressIndex& problem) {
  const IndexArray& index = problem.index;
  const int64_t num_rows = problem.pointers.size - 1;
  std::atomic<bool> is_sorted = true;
  context.for_each_range(index.size, 1, [&](int64_t begin, int64_t end) {
    if (is_sorted && index[end - 1] < num_rows &&
        simd_kernels().ascend(index, greater<int64_t>(begin - 1, 0), end)) {
      index.visit([&](const auto* data) { compress_range(data, begin, end, problem.pointers); });
    } else {
      is_sorted = false;
    }
  });
  if (!is_sorted) return false;
  fill(context, problem.pointers, index.size == 0 ? 0 : index[index.size - 1] + 1, num_rows + 1,
       index.size);
  return true;
}

void run(Context& context, const CompressIndex& problem) {
  if (compress_if_sorted(context, problem)) return;
  context.for_each_range(problem.index.size, 2, [&](int64_t begin, int64_t end) {
    report_unsorted(problem.index, begin, end, problem.pointers.size - 1, context.faults());
  });
}

void run(Context& context, const ExpandPointers& problem) {
  const Csr& csr = problem.csr;
  check_pointers(context, csr);
  const int64_t first = csr.rowptr[0];
  const int64_t last = csr.rowptr[csr.num_rows];
  fill(context, problem.index, 0, first, kNoIndex);
  fill(context, problem.index, last, csr.num_entries, kNoIndex);
  context.for_each_range(last - first, 1, [&](int64_t begin, int64_t end) {
    problem.index.visit(
        [&](auto* out) { expand_rows(csr, first + begin, first + end, out + first + begin); });
  });
}

void run(Context& context, const InspectPattern& problem) {
  if (!problem.row.present()) check_pointers(context, problem.csr);
  std::atomic<int64_t> findings = 0;
  context.for_each_range(problem.csr.num_entries, 2, [&](int64_t begin, int64_t end) {
    findings |= inspect_range(problem, begin, end, context.faults());
  });
  *problem.findings = findings;
}

void run(Context& context, const FlattenIndex& problem) {
  const auto flatten_part = [&context, problem](int64_t slice, int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      for (int64_t k = 0; k < problem.width; ++k) {
        const int64_t position = (slice * problem.length + row) * problem.width + k;
        const int64_t index =
            checked_index(problem.index, position, problem.bound, context.faults());
        if (index == kNoIndex) return false;
        problem.offsets.set(position, (slice * problem.bound + index) * problem.width + k);
      }
    }
    return true;
  };
  context.for_each_range(problem.num_slices * problem.length, problem.width,
                         [&](int64_t begin, int64_t end) {
                           for_each_slice_part(begin, end, problem.length, flatten_part);
                         });
}

}  // namespace fastsparse::cpu
