#pragma once

#include <vector>

#include "core/checked.h"

namespace fastsparse::cpu {

// Divides a pattern into runs of whole rows, with about equal numbers of rows plus entries.
class RowTasks {
 public:
  RowTasks(const Csr& csr, int64_t num_tasks) {
    const int64_t share = ceil_div(csr.num_rows + csr.num_entries, num_tasks);
    first_rows_.reserve(num_tasks + 1);
    first_rows_.push_back(0);
    for (int64_t task = 1; task < num_tasks && csr.num_rows > 0; ++task) {
      const int64_t row = row_at(csr, task * share);
      // The pointers are still unchecked; the order of the tasks must not depend on them.
      if (row > first_rows_.back()) first_rows_.push_back(row);
    }
    first_rows_.push_back(csr.num_rows);
  }

  int64_t size() const { return std::ssize(first_rows_) - 1; }
  int64_t begin_of(int64_t task) const { return first_rows_[task]; }
  int64_t end_of(int64_t task) const { return first_rows_[task + 1]; }

 private:
  static int64_t row_at(const Csr& csr, int64_t work) {
    int64_t low = 0;
    int64_t high = csr.num_rows;
    while (high - low > 1) {
      const int64_t middle = low + (high - low) / 2;
      const auto pointer = clamped<int64_t>(csr.rowptr[middle], 0, csr.num_entries);
      (middle + pointer <= work ? low : high) = middle;
    }
    return low;
  }

  std::vector<int64_t> first_rows_;
};

}  // namespace fastsparse::cpu
