// Inputs for the kernels that exist only on the CPU.
#pragma once

#include <random>

#include "plain_cpu.h"
#include "reference.h"

namespace fastsparse::test {

class HostPatterns {
 public:
  explicit HostPatterns(bool is_64_bit) : is_64_bit_(is_64_bit) {}

  IndexOutput empty(int64_t size) {
    return {memory_.allocate_bytes(size * (is_64_bit_ ? 8 : 4)), size, is_64_bit_};
  }

  IndexArray view(const Indices& indices, const char* name) {
    const IndexOutput array = empty(std::ssize(indices));
    for (int64_t i = 0; i < array.size; ++i) array.set(i, indices[i]);
    return array.as_input(name);
  }

  Csr view(const Pattern& pattern) {
    return {view(pattern.rowptr, "rowptr"), view(pattern.col, "col"), pattern.num_rows(),
            pattern.num_cols, pattern.num_entries()};
  }

  int64_t below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  Indices indices(int64_t size, int64_t bound) {
    Indices result(size);
    for (int64_t& index : result) index = below(bound);
    return result;
  }

  // Unsorted, with duplicates and empty rows.
  Pattern pattern(int64_t num_rows, int64_t num_cols, int64_t longest_row) {
    Pattern result{.num_cols = num_cols};
    for (const int64_t length : indices(num_rows, longest_row + 1)) {
      result.rowptr.push_back(result.rowptr.back() + length);
    }
    result.col = indices(result.rowptr.back(), num_cols);
    return result;
  }

  // Overwrites one pointer or column with a value that may be far out of range.
  Pattern corrupted(Pattern pattern) {
    Indices& array = below(2) == 0 || pattern.col.empty() ? pattern.rowptr : pattern.col;
    const Indices values{-1, INT32_MIN, INT32_MAX, pattern.num_cols, pattern.num_entries() + 1, 0};
    array[below(std::ssize(array))] = values[below(std::ssize(values))];
    return pattern;
  }

 private:
  bool is_64_bit_;
  HeapScratch memory_{true};
  std::mt19937_64 random_{20260102};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

}  // namespace fastsparse::test
