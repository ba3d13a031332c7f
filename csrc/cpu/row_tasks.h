#pragma once

#include <vector>

#include "core/checked.h"

namespace fastsparse::cpu {

// Divides a pattern into tasks with equal numbers of rows plus entries. A task may end inside a
// row, but only a whole number of pieces in, so no result depends on the number of tasks.
class RowTasks {
 public:
  struct Cursor {
    int64_t row = 0;
    int64_t skipped = 0;  // entries of that row that belong to earlier tasks

    auto operator<=>(const Cursor&) const = default;
  };

  static constexpr int64_t kWholeRows = INT64_MAX;

  RowTasks(const Csr& csr, int64_t num_tasks, int64_t piece_length = kWholeRows) {
    const int64_t share = ceil_div(csr.num_rows + csr.num_entries, num_tasks);
    cursors_.reserve(num_tasks + 1);
    cursors_.push_back({0, 0});
    for (int64_t task = 1; task < num_tasks && csr.num_rows > 0; ++task) {
      const Cursor cursor = cursor_at(csr, task * share, piece_length);
      // The pointers are still unchecked; the order of the tasks must not depend on them.
      if (cursor > cursors_.back()) cursors_.push_back(cursor);
    }
    cursors_.push_back({csr.num_rows, 0});
  }

  int64_t size() const { return std::ssize(cursors_) - 1; }
  Cursor begin_of(int64_t task) const { return cursors_[task]; }
  Cursor end_of(int64_t task) const { return cursors_[task + 1]; }

 private:
  static Cursor cursor_at(const Csr& csr, int64_t work, int64_t piece_length) {
    const auto pointer = [&](int64_t row) {
      return clamped<int64_t>(csr.rowptr[row], 0, csr.num_entries);
    };
    int64_t low = 0;
    int64_t high = csr.num_rows;
    while (high - low > 1) {
      const int64_t middle = low + (high - low) / 2;
      (middle + pointer(middle) <= work ? low : high) = middle;
    }
    const int64_t inside = lesser(work - low, pointer(low + 1) - 1) - pointer(low);
    return {low, greater<int64_t>(inside, 0) / piece_length * piece_length};
  }

  std::vector<Cursor> cursors_;
};

}  // namespace fastsparse::cpu
