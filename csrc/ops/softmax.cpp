// Softmax over groups: one reduction for the statistics, then one element-wise step.
#include "ops/groups.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Formula = SoftmaxStep::Formula;
using Optional = const OptionalTensor&;

SoftmaxStep step_over(Formula formula, DType dtype, const Layout& layout) {
  return {.formula = formula,
          .dtype = dtype,
          .num_slices = layout.num_slices,
          .num_entries = layout.num_rows,
          .num_groups = layout.num_rows,
          .width = layout.width};
}

void read_group_results(SoftmaxStep& step, const ReduceResult& result) {
  step.group_value = result.output.values.data;
  step.group_sum = result.output.aux;
}

void assign_groups(SoftmaxStep& step, Groups& groups) {
  step.index = groups.index();
  step.allows_gaps = groups.has_gaps();
  step.num_groups = groups.size();
}

Tensor scatter_softmax(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                       Optional order, bool log) {
  Call call("scatter_softmax", src, "src");
  const Layout layout = Layout::around(call, src, "src", dim);
  Groups groups(call, layout.num_rows, size, index, ptr, order);
  const ReduceResult stats = groups.reduce(Reduction::kSoftmaxStats, src, layout);
  Tensor out = call.empty(layout.shape, src.scalar_type());
  SoftmaxStep step =
      step_over(log ? Formula::kLogSoftmax : Formula::kSoftmax, call.dtype(src, "src"), layout);
  assign_groups(step, groups);
  read_group_results(step, stats);
  step.x = call.contiguous(src, "src");
  step.out = out.mutable_data_ptr();
  call.run(step);
  return out;
}

Tensor scatter_logsumexp(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                         Optional order) {
  Call call("scatter_logsumexp", src, "src");
  const Layout layout = Layout::around(call, src, "src", dim);
  Groups groups(call, layout.num_rows, size, index, ptr, order);
  const ReduceResult stats = groups.reduce(Reduction::kSoftmaxStats, src, layout);
  SoftmaxStep step = step_over(Formula::kLogSumExp, call.dtype(src, "src"), layout.with_rows(size));
  read_group_results(step, stats);
  step.out = stats.output.values.data;
  call.run(step);
  return stats.values;
}

// `src` is the gradient of `result`, which scatter_softmax returned.
Tensor softmax_backward(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                        Optional order, bool log, const Tensor& result) {
  Call call("scatter_softmax", src, "the gradient");
  const Layout layout = Layout::around(call, src, "the gradient", dim);
  call.require_same_dtype(result, "result", src, "the gradient");
  call.require(shape_of(result) == layout.shape, "the result and its gradient differ in shape");
  Groups groups(call, layout.num_rows, size, index, ptr, order);
  SoftmaxStep step = step_over(Formula::kProduct, call.floating_dtype(src, "the gradient"), layout);
  Tensor out = call.empty(layout.shape, src.scalar_type());
  step.x = call.contiguous(src, "the gradient");
  step.y = call.contiguous(result, "result");
  step.out = out.mutable_data_ptr();
  // The output holds the products until they have been summed.
  if (!log) call.run(step);
  const ReduceResult sums = groups.reduce(Reduction::kSum, log ? src : out, layout);
  step.formula = log ? Formula::kLogSoftmaxGrad : Formula::kSoftmaxGrad;
  assign_groups(step, groups);
  read_group_results(step, sums);
  call.run(step);
  return out;
}

const Operators kOperators{
    define<&scatter_softmax>("scatter_softmax",
                             "(" FS_GROUP_ARGUMENTS ", bool log=False) -> Tensor"),
    define<&scatter_logsumexp>("scatter_logsumexp", "(" FS_GROUP_ARGUMENTS ") -> Tensor"),
    define<&softmax_backward>(
        "_softmax_backward",
        "(Tensor src, int dim, SymInt size, Tensor? index, Tensor? ptr, Tensor? order, "
        "bool log, Tensor y) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
