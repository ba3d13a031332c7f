// Plain kernels. On a CPU, autograd goes through gather and scatter instead.
#include <algorithm>
#include <vector>

#include "cpu/kernels.h"

namespace fastsparse::cpu {
namespace {

template <class T>
void scatter_feature(const ArgmaxGradientOfX& problem, int64_t slice, int64_t feature,
                     FaultLog& faults) {
  std::vector<Accumulator<T>> sums(problem.num_cols);
  for (int64_t row = 0; row < problem.num_rows; ++row) {
    const int64_t entry = problem.argmax_at(slice, row, feature);
    if (!in_range(entry, problem.col.size)) continue;
    const int64_t column = checked_index(problem.col, entry, problem.num_cols, faults);
    if (column != kNoIndex) sums[column] += problem.term<T>(entry, slice, row, feature);
  }
  T* out = static_cast<T*>(problem.out.data) + feature;
  for (int64_t column = 0; column < problem.num_cols; ++column) {
    out[problem.out.offset(slice, column)] = narrow<T>(sums[column]);
  }
}

}  // namespace

void run(Context& context, const ArgmaxGradientOfX& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    for (int64_t slice = 0; slice < problem.num_slices; ++slice) {
      for (int64_t feature = 0; feature < problem.width; ++feature) {
        scatter_feature<T>(problem, slice, feature, context.faults());
      }
    }
  });
  context.faults().raise_if_any(context.operator_name());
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
