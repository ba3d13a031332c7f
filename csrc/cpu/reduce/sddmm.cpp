// Entries are independent of each other here, so tasks are plain ranges of them.
#include <algorithm>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

template <class T>
void sample_products(const Sddmm& problem, int64_t begin, int64_t end, FaultLog& faults) {
  const Csr& csr = problem.csr;
  const auto dot = simd_kernels().of(problem.dtype).dot;
  const int64_t num_outputs = problem.sum_slices ? 1 : problem.num_slices;
  const int64_t slices_per_output = problem.sum_slices ? problem.num_slices : 1;
  const int64_t b_bytes = csr.num_cols * problem.num_slices * problem.width * int64_t{sizeof(T)};
  StagedIndices row;
  StagedIndices col;
  std::array<Accumulator<T>, kWindowEntries> sums;
  DotWindow window{.row = row.data(),
                   .col = col.data(),
                   .a_stride = problem.a.row_stride,
                   .b_stride = problem.b.row_stride,
                   .width = problem.width,
                   .prefetching = prefetching_for(b_bytes),
                   .sums = sums.data()};

  for (int64_t first = begin; first < end; first += kWindowEntries) {
    const int64_t count = window.num_entries = lesser(kWindowEntries, end - first);
    if (!stage_indices(csr.col, first, count, csr.num_cols, faults, col)) return;
    expand_rows(csr, first, first + count, row.data());
    std::fill_n(row.begin() + count, 3, 0);
    for (int64_t output = 0; output < num_outputs; ++output) {
      std::fill_n(sums.begin(), ceil_div(count, 4) * 4, 0);
      for (int64_t slice = output; slice < output + slices_per_output && problem.width > 0;
           ++slice) {
        window.a = static_cast<const T*>(problem.a.data) + problem.a.offset(slice, 0);
        window.b = static_cast<const T*>(problem.b.data) + problem.b.offset(slice, 0);
        dot(window);
      }
      T* out = static_cast<T*>(problem.out) + first * num_outputs + output;
      if (num_outputs == 1) {
        std::transform(sums.begin(), sums.begin() + count, out,
                       [](auto sum) { return narrow<T>(sum); });
      } else {
        for (int64_t i = 0; i < count; ++i) out[i * num_outputs] = narrow<T>(sums[i]);
      }
    }
  }
}

}  // namespace

void run(Context& context, const Sddmm& problem) {
  check_pointers(context, problem.csr);
  const int64_t work_per_entry = 2 + problem.num_slices * problem.width / 4;
  context.for_each_range(problem.csr.num_entries, work_per_entry, [&](int64_t begin, int64_t end) {
    visit_floating(problem.dtype,
                   [&]<class T>() { sample_products<T>(problem, begin, end, context.faults()); });
  });
}

}  // namespace fastsparse::cpu
