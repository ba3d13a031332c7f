// Plain kernels. On a CPU, autograd scatters the elements of the gradient instead, which are fewer.
#include <algorithm>

#include "cpu/kernels.h"

namespace fastsparse::cpu {
namespace {

template <class T>
void gather_column(const ArgmaxGradientOfX& problem, int64_t slice, int64_t column,
                   FaultLog& faults) {
  const Csr& csr = problem.transpose;
  const Span span = checked_span(csr, column, faults);
  T* out = static_cast<T*>(problem.out.data) + problem.out.offset(slice, column);
  for (int64_t k = 0; k < problem.width; ++k) {
    Accumulator<T> sum = 0;
    for (int64_t position = span.begin; position < span.end; ++position) {
      const int64_t row = checked_index(csr.col, position, csr.num_cols, faults);
      const int64_t entry = checked_index(problem.weights.index, position, csr.num_entries, faults);
      if (row == kNoIndex || entry == kNoIndex) return;
      if (problem.argmax_at(slice, row, k) == entry) sum += problem.term<T>(entry, slice, row, k);
    }
    out[k] = narrow<T>(sum);
  }
}

}  // namespace

void run(Context& context, const ArgmaxGradientOfX& problem) {
  const Csr& csr = problem.transpose;
  const int64_t work = (1 + csr.num_entries / greater<int64_t>(csr.num_rows, 1)) * problem.width;
  visit_floating(problem.dtype, [&]<class T>() {
    context.for_each_range(problem.num_slices * csr.num_rows, work,
                           [&](int64_t begin, int64_t end) {
                             for (int64_t flat_row = begin; flat_row < end; ++flat_row) {
                               gather_column<T>(problem, flat_row / csr.num_rows,
                                                flat_row % csr.num_rows, context.faults());
                             }
                           });
  });
}

void run(Context& context, const ArgmaxGradientOfValues& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    std::fill_n(static_cast<Accumulator<T>*>(problem.out),
                problem.csr.num_entries * problem.outputs_per_entry(), 0);
    context.for_each_range(problem.size(), problem.width, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) problem.compute<T>(item, context.faults());
    });
  });
}

}  // namespace fastsparse::cpu
