#include "cpu/reduce/gather.h"

#include <algorithm>

#include "core/checked.h"
#include "cpu/kernels.h"
#include "cpu/prefetch.h"
#include "cpu/row_bytes.h"

namespace fastsparse::cpu {

// A row up to this size seldom spans two cache lines.
constexpr int64_t kShortRow = 8;

bool gather_rows(const Gather& problem, int64_t slice, int64_t begin, int64_t end, void* out,
                 FaultLog& faults) {
  const int64_t x_stride = problem.x.row_stride * problem.element_bytes;
  const int64_t out_stride = problem.out.row_stride * problem.element_bytes;
  const int64_t num_rows = problem.num_rows;
  const int64_t last = problem.index.size - 1;
  const auto* x = static_cast<const std::byte*>(problem.x.data) +
                  problem.x.offset(slice, 0) * problem.element_bytes;
  return visit_row_bytes(problem.width * problem.element_bytes, [&](auto bytes) {
    return problem.index.visit([=, &problem, &faults](const auto* index) {
      const Prefetching prefetching = prefetching_for(num_rows * bytes.size());
      const int64_t distance = prefetching.distance(bytes.size(), 64);
      auto* to = static_cast<std::byte*>(out);
      for (int64_t position = begin; position < end; ++position, to += out_stride) {
        const int64_t ahead = times<int64_t>(index[lesser(position + distance, last)], x_stride);
        if (bytes.size() > kShortRow) {
          prefetch_row(prefetching.level, x, ahead, bytes.size());
        } else if (prefetching.level != Prefetch::kNone) {
          prefetch<Prefetch::kToL2>(x, ahead);
        }
        const int64_t row = index[position];
        if (in_range(row, num_rows)) [[likely]] {
          bytes.copy(to, x + row * x_stride);
        } else if (row == kNoIndex && problem.allows_gaps) {
          std::fill_n(to, bytes.size(), std::byte{0});
        } else {
          checked_index(problem.index, position, num_rows, faults);
          return false;
        }
      }
      return true;
    });
  });
}

void run(Context& context, const Gather& problem) {
  const int64_t length = problem.index.size;
  const auto gather_part = [&](int64_t slice, int64_t first, int64_t last) {
    auto* out = static_cast<std::byte*>(problem.out.data) +
                problem.out.offset(slice, first) * problem.element_bytes;
    return gather_rows(problem, slice, first, last, out, context.faults());
  };
  context.for_each_range(
      problem.num_slices * length, 1 + problem.width / 4,
      [&](int64_t begin, int64_t end) { for_each_slice_part(begin, end, length, gather_part); });
}

}  // namespace fastsparse::cpu
