// Both gradients start from the elements of the product, so their work does not grow with the
// number of entries. That of x is a sum by atomics, and that of the values has a thread for each
// row.
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/reduce/atomic_sum.cuh"

namespace fastsparse::cuda {
namespace {

template <class T>
struct GradientTerms {
  using Element = T;

  FS_DEVICE Term<T> read(Coordinates at) const {
    const int64_t argmax = problem.argmax_at(at.slice, at.row, at.column);
    const bool is_entry = in_range(argmax, problem.col.size);
    const int64_t entry = is_entry ? argmax : 0;
    const int64_t column = problem.col[entry];
    const bool is_valid = in_range(column, problem.num_cols);
    return {is_entry && is_valid ? column : kNoIndex,
            problem.template term<T>(entry, at.slice, at.row, at.column), is_entry && !is_valid};
  }

  FS_DEVICE void report(Coordinates at) const {
    const int64_t entry = problem.argmax_at(at.slice, at.row, at.column);
    if (in_range(entry, problem.col.size)) {
      checked_index(problem.col, entry, problem.num_cols, faults);
    }
  }

  ArgmaxGradientOfX problem;
  FaultSink faults;
};

template <class T>
__global__ void value_gradient_kernel(ArgmaxGradientOfValues problem, FaultSink faults) {
  const int64_t item = thread_index();
  if (item < problem.size()) problem.compute<T>(item, faults);
}

}  // namespace

void run(Context& context, const ArgmaxGradientOfX& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    sum_by_atomics(context, GradientTerms<T>{problem, context.faults()},
                   {.num_slices = problem.num_slices,
                    .num_rows = problem.col.size > 0 ? problem.num_rows : 0,  // terms read entry 0
                    .width = problem.width,
                    .num_groups = problem.num_cols,
                    .output = {.values = problem.out}});
  });
}

void run(Context& context, const ArgmaxGradientOfValues& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    const int64_t count = problem.csr.num_entries * problem.outputs_per_entry();
    context.fill_bytes(problem.out, 0, count * int64_t{sizeof(Accumulator<T>)});
    launch(context, value_gradient_kernel<T>, {problem.size()}, problem, context.faults());
  });
}

}  // namespace fastsparse::cuda
