// Plain serial statements of what each kernel computes, in double precision.
#pragma once

#include <cstdint>
#include <vector>

#include "core/reducers.h"

namespace fastsparse::test {

using Indices = std::vector<int64_t>;
using Numbers = std::vector<double>;

struct Pattern {
  Indices rowptr{0};
  Indices col;
  int64_t num_cols = 0;

  int64_t num_rows() const { return std::ssize(rowptr) - 1; }
  int64_t num_entries() const { return std::ssize(col); }
  Indices rows() const;
};

Indices stable_order(const Indices& keys);
Indices permuted(const Indices& values, const Indices& order);
Indices pointers_of(const Indices& keys, int64_t bound);

struct Reduced {
  double value = 0;
  int64_t arg = -1;       // for min and max: a position in the list, or -1 if it is empty
  double sum_of_exp = 0;  // for the softmax statistics
};

Reduced reduce_list(const Numbers& list, Reduction reduction, bool integers);

}  // namespace fastsparse::test
