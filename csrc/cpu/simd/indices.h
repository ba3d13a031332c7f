// Checks and checked copies of indices and pointers, without branches so that they vectorise.
#pragma once

#include <type_traits>

#include "cpu/reduce/window.h"

namespace fastsparse::cpu::FS_ISA {

template <class Index>
FS_INLINE bool copy_typed_indices(const Index* indices, int64_t count, int64_t bound,
                                  int64_t* out) {
  // The sign bit survives only if every index is neither negative nor at or past the bound.
  uint64_t valid = ~uint64_t{0};
  for (int64_t position = 0; position < count; ++position) {
    const auto index = static_cast<uint64_t>(int64_t{indices[position]});
    valid &= ~index & (index - static_cast<uint64_t>(bound));
    out[position] = indices[position];
  }
  return (valid >> 63) != 0;
}

inline bool copy_indices(const IndexArray& indices, int64_t first, int64_t count, int64_t bound,
                         int64_t* out) {
  return indices.visit(
      [&](const auto* data) { return copy_typed_indices(data + first, count, bound, out); });
}

template <class Index>
FS_INLINE bool typed_indices_ascend(const Index* indices, int64_t begin, int64_t end) {
  using Bits = std::make_unsigned_t<Index>;
  auto signs = static_cast<Bits>(indices[begin]);
#pragma GCC unroll 4
  for (int64_t position = begin + 1; position < end; ++position) {
    const auto next = static_cast<Bits>(indices[position]);
    signs |= next | (next - static_cast<Bits>(indices[position - 1]));
  }
  return static_cast<Index>(signs) >= 0;
}

inline bool ascend(const IndexArray& indices, int64_t begin, int64_t end) {
  return indices.visit([&](const auto* data) { return typed_indices_ascend(data, begin, end); });
}

template <class Index>
FS_INLINE int64_t copy_typed_bounds(const Index* __restrict rowptr, int64_t most_rows,
                                    int64_t limit, int32_t* __restrict out) {
  using Bits = std::make_unsigned_t<Index>;
  constexpr int64_t kBlock = 16;
  const auto pointer = [&](int64_t row) { return static_cast<Bits>(rowptr[row]); };
  const Bits first = pointer(0);
  int64_t count = 0;
  out[0] = 0;
  for (; count + kBlock <= most_rows && in_range(rowptr[count + kBlock], limit + 1);
       count += kBlock) {
    Bits lengths = 0;  // a decrease wraps around, and sets high bits
    for (int64_t i = 0; i < kBlock; ++i) {
      lengths |= pointer(count + i + 1) - pointer(count + i);
      out[count + i + 1] = static_cast<int32_t>(pointer(count + i + 1) - first);
    }
    if (lengths >= 2 * kWindowEntries) break;
  }
  for (; count < most_rows; ++count) {
    if (rowptr[count + 1] < rowptr[count] || rowptr[count + 1] > limit) break;
    out[count + 1] = static_cast<int32_t>(pointer(count + 1) - first);
  }
  return count;
}

inline int64_t copy_bounds(const IndexArray& rowptr, int64_t first_row, int64_t most_rows,
                           int64_t limit, int32_t* out) {
  return rowptr.visit(
      [&](const auto* data) { return copy_typed_bounds(data + first_row, most_rows, limit, out); });
}

}  // namespace fastsparse::cpu::FS_ISA
