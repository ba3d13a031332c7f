#include "cpu/matrix/spgemm.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/reduce/staging.h"
#include "cpu/row_tasks.h"

namespace fastsparse::cpu {
namespace {

// An entry of `right` is read once for each entry of `left` that meets it, so patterns are checked
// beforehand.
void check(Context& context, const Csr& csr) {
  check_pointers(context, csr);
  context.for_each_range(csr.num_entries, 1, [&](int64_t begin, int64_t end) {
    const IndexArray col = csr.col;
    for (int64_t entry = begin; entry < end; ++entry) {
      if (checked_index(col, entry, csr.num_cols, context.faults()) == kNoIndex) return;
    }
  });
}

template <class Index>
struct Rows {
  const Index* rowptr;
  const Index* col;

  explicit Rows(const Csr& csr)
      : rowptr(static_cast<const Index*>(csr.rowptr.data)),
        col(static_cast<const Index*>(csr.col.data)) {}

  // Calls body(entry, column).
  template <class Body>
  FS_INLINE void for_each(int64_t row, const Body& body) const {
    const int64_t end = rowptr[row + 1];
    for (int64_t entry = rowptr[row]; entry < end; ++entry) body(entry, int64_t{col[entry]});
  }
};

// About how many tasks the product's multiplications are worth.
int64_t num_tasks_for(const Context& context, const Csr& left, const Csr& right) {
  const int64_t mean_row = clamped<int64_t>(right.num_entries / (right.num_rows + 1), 1, 1024);
  return context.num_tasks_for(left.num_rows + 4 * left.num_entries * mean_row);
}

// `size` zeros for each worker that `num_tasks` can keep busy, filled by the worker that uses them.
template <class T>
class Workspaces {
 public:
  Workspaces(Context& context, int64_t num_tasks, int64_t size)
      : stride_(size + 64),
        is_filled_(lesser<int64_t>(context.num_threads(), num_tasks)),
        data_(context.scratch().allocate<T>(std::ssize(is_filled_) * stride_)) {}

  T* of(int worker) {
    T* workspace = data_ + worker * stride_;
    if (std::exchange(is_filled_[worker], 1) == 0) std::fill_n(workspace, stride_, T{});
    return workspace;
  }

 private:
  int64_t stride_;  // padded, so that workers share no cache line
  std::vector<char> is_filled_;
  T* data_;
};

// Calls body(row, workspace) for each row of the product.
template <class T, class Body>
void for_each_row(Context& context, const Csr& left, const Csr& right, int64_t workspace_size,
                  const Body& body) {
  const RowTasks tasks(left, num_tasks_for(context, left, right));
  Workspaces<T> workspaces(context, tasks.size(), workspace_size);
  context.for_each_task(tasks.size(), [&](int64_t task, int worker) {
    T* workspace = workspaces.of(worker);
    const int64_t end = tasks.end_of(task);
    for (int64_t row = tasks.begin_of(task); row < end; ++row) body(row, workspace);
  });
}

// A row of the product is at least as long as each row of `right` that goes into it. That bounds
// the entries from below in linear time, where counting them is quadratic around a hub.
template <class Index>
bool surely_exceeds(const Csr& left, const Csr& right, int64_t most_entries) {
  if (left.num_rows == 0 || right.num_cols <= most_entries / left.num_rows) return false;
  const Rows<Index> a(left);
  const Rows<Index> b(right);
  const auto longest_parts = [&](const auto& length_of) {
    int64_t total = 0;
    for (int64_t row = 0; row < left.num_rows && total <= most_entries; ++row) {
      int64_t longest = 0;
      a.for_each(row, [&](int64_t, int64_t inner) {
        longest = greater<int64_t>(longest, length_of(inner));
      });
      total += longest;
    }
    return total;
  };
  if (longest_parts([&](int64_t row) { return b.rowptr[row + 1] - b.rowptr[row]; }) <= most_entries)
    return false;
  // Those lengths counted duplicates.
  std::vector<int64_t> distinct(right.num_rows);
  std::vector<int64_t> seen_in(right.num_cols, -1);
  for (int64_t row = 0; row < right.num_rows; ++row) {
    b.for_each(row, [&](int64_t, int64_t column) {
      distinct[row] += std::exchange(seen_in[column], row) != row ? 1 : 0;
    });
  }
  return longest_parts([&](int64_t row) { return distinct[row]; }) > most_entries;
}

// Returns false, with `rowptr` unfinished, once there are more than `most_entries`.
template <class Index>
bool count(Context& context, const Csr& left, const Csr& right, int64_t most_entries,
           int64_t* rowptr) {
  constexpr int64_t kLongRow = 4096;  // shorter ones would contend for the total
  const Rows<Index> a(left);
  const Rows<Index> b(right);
  std::atomic<int64_t> in_long_rows = 0;
  for_each_row<int64_t>(context, left, right, right.num_cols,
                        [=, &in_long_rows](int64_t row, int64_t* seen_in) {
                          if (in_long_rows.load(std::memory_order_relaxed) > most_entries) return;
                          int64_t length = 0;
                          a.for_each(row, [&](int64_t, int64_t inner) {
                            b.for_each(inner, [&](int64_t, int64_t column) {
                              length += std::exchange(seen_in[column], row + 1) != row + 1 ? 1 : 0;
                            });
                          });
                          rowptr[row + 1] = length;
                          if (length >= kLongRow) in_long_rows += length;
                        });
  if (in_long_rows > most_entries) return false;
  rowptr[0] = 0;
  std::partial_sum(rowptr, rowptr + left.num_rows + 1, rowptr);
  return rowptr[left.num_rows] <= most_entries;
}

// Calls body(position) for each set bit, in ascending order, and clears the word.
template <class Body>
FS_INLINE void drain(uint64_t& word, const Body& body) {
  for (uint64_t bits = std::exchange(word, 0); bits != 0; bits &= bits - 1) {
    body(int64_t{std::countr_zero(bits)});
  }
}

// A row's columns are marked in a bitmap, under two levels that mark the non-zero words of the one
// below. Reading them back gives them in order and without repeats, and needs no sort.
template <class Index>
void list(Context& context, const Csr& left, const Csr& right, const int64_t* rowptr,
          IndexOutput col) {
  const Rows<Index> a(left);
  const Rows<Index> b(right);
  const int64_t num_words = ceil_div(right.num_cols, 64);
  const int64_t num_groups = ceil_div(num_words, 64);
  const int64_t num_tops = ceil_div(num_groups, 64);
  const auto list_row = [=](int64_t row, uint64_t* words) {
    if (rowptr[row] == rowptr[row + 1]) return;
    uint64_t* groups = words + num_words;
    uint64_t* tops = groups + num_groups;
    const auto bit = [](int64_t position) { return uint64_t{1} << (position & 63); };
    // A row that fills much of the bitmap is quicker to scan than to index.
    const bool scans = 4 * (rowptr[row + 1] - rowptr[row]) >= num_words;
    a.for_each(row, [&](int64_t, int64_t inner) {
      b.for_each(inner, [&](int64_t, int64_t column) {
        words[column >> 6] |= bit(column);
        if (scans) return;
        groups[column >> 12] |= bit(column >> 6);
        tops[column >> 18] |= bit(column >> 12);
      });
    });
    int64_t next = rowptr[row];
    const auto list_word = [&](int64_t word) {
      drain(words[word], [&](int64_t offset) { col.set(next++, word * 64 + offset); });
    };
    if (scans) {
      for (int64_t word = 0; word < num_words; ++word) list_word(word);
      return;
    }
    for (int64_t top = 0; top < num_tops; ++top) {
      drain(tops[top], [&](int64_t in_top) {
        const int64_t group = top * 64 + in_top;
        drain(groups[group], [&](int64_t in_group) { list_word(group * 64 + in_group); });
      });
    }
  };
  for_each_row<uint64_t>(context, left, right, num_words + num_groups + num_tops, list_row);
}

template <class Index, class T>
class Values {
 public:
  explicit Values(const ProductValues& problem)
      : left_(problem.patterns[ProductValues::kLeft]),
        right_(problem.patterns[ProductValues::kRight]),
        a_(left_),
        b_(right_),
        c_(problem.patterns[ProductValues::kProduct]),
        a_values_(static_cast<const T*>(problem.values[ProductValues::kLeft])),
        b_values_(static_cast<const T*>(problem.values[ProductValues::kRight])),
        c_values_(static_cast<const T*>(problem.values[ProductValues::kProduct])),
        out_(static_cast<T*>(problem.out)) {}

  void of_product(Context& context) const {
    for_each_row<T>(context, left_, right_, right_.num_cols, [this](int64_t row, T* dense) {
      a_.for_each(row, [&](int64_t left_entry, int64_t inner) {
        const T scale = a_values_[left_entry];
        b_.for_each(inner, [&](int64_t entry, int64_t column) {
          dense[column] += scale * b_values_[entry];
        });
      });
      c_.for_each(row, [&](int64_t entry, int64_t column) {
        out_[entry] = std::exchange(dense[column], 0);
      });
    });
  }

  void of_left(Context& context) const {
    for_each_row<T>(context, left_, right_, right_.num_cols, [this](int64_t row, T* dense) {
      spread(row, dense);
      a_.for_each(row, [&](int64_t left_entry, int64_t inner) {
        T sum = 0;
        b_.for_each(
            inner, [&](int64_t entry, int64_t column) { sum += b_values_[entry] * dense[column]; });
        out_[left_entry] = sum;
      });
    });
  }

  // A task owns some rows of `right` and goes through all of `left`, so each sum has one order.
  void of_right(Context& context) const {
    const RowTasks tasks(
        right_, lesser<int64_t>(context.num_threads(), num_tasks_for(context, left_, right_)));
    Workspaces<T> workspaces(context, tasks.size(), right_.num_cols);
    context.for_each_task(tasks.size(), [&](int64_t task, int worker) {
      const int64_t begin = tasks.begin_of(task);
      const int64_t end = tasks.end_of(task);
      T* dense = workspaces.of(worker);
      std::fill(out_ + b_.rowptr[begin], out_ + b_.rowptr[end], T{});
      for (int64_t row = 0; row < left_.num_rows; ++row) {
        bool is_spread = false;
        a_.for_each(row, [&](int64_t left_entry, int64_t inner) {
          if (inner < begin || inner >= end) return;
          if (!std::exchange(is_spread, true)) spread(row, dense);
          const T scale = a_values_[left_entry];
          b_.for_each(inner,
                      [&](int64_t entry, int64_t column) { out_[entry] += scale * dense[column]; });
        });
      }
    });
  }

 private:
  // What earlier rows left in `dense` is never read: a row of the product has every column it
  // meets.
  void spread(int64_t row, T* dense) const {
    c_.for_each(row, [&](int64_t entry, int64_t column) { dense[column] = c_values_[entry]; });
  }

  Csr left_;
  Csr right_;
  Rows<Index> a_;
  Rows<Index> b_;
  Rows<Index> c_;
  const T* a_values_;
  const T* b_values_;
  const T* c_values_;
  T* out_;
};

template <class Index, class T>
void compute(Context& context, const ProductValues& problem) {
  const Values<Index, T> values(problem);
  switch (problem.wanted) {
    case ProductValues::kLeft:
      return values.of_left(context);
    case ProductValues::kRight:
      return values.of_right(context);
    case ProductValues::kProduct:
      return values.of_product(context);
  }
}

}  // namespace

bool count_product(Context& context, const Csr& left, const Csr& right, int64_t most_entries,
                   int64_t* rowptr) {
  check(context, left);
  check(context, right);
  bool fits = false;
  left.col.visit([&]<class Index>(const Index*) {
    fits = !surely_exceeds<Index>(left, right, most_entries) &&
           count<Index>(context, left, right, most_entries, rowptr);
  });
  return fits;
}

void list_product(Context& context, const Csr& left, const Csr& right, const int64_t* rowptr,
                  IndexOutput col) {
  left.col.visit(
      [&]<class Index>(const Index*) { list<Index>(context, left, right, rowptr, col); });
}

void spgemm_numeric(Context& context, const ProductValues& problem) {
  for (const Csr& pattern : problem.patterns) check(context, pattern);
  problem.patterns[0].col.visit([&]<class Index>(const Index*) {
    if (problem.dtype == DType::kFloat64) {
      compute<Index, double>(context, problem);
    } else {
      compute<Index, float>(context, problem);
    }
  });
}

}  // namespace fastsparse::cpu
