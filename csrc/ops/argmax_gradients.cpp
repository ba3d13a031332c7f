// The gradients of spmm_min and spmm_max, given their argmin or argmax.
#include "ops/dense_operand.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

DenseInput argmax_of(Call& call, const Tensor& arg, const Layout& layout) {
  call.require(arg.scalar_type() == ScalarType::Long && shape_of(arg) == layout.shape,
               "arg must be int64, and have the gradient's shape ", layout.shape);
  return dense_input(call, arg, "arg", layout);
}

Tensor gradient_of_x(const Tensor& col, const OptionalTensor& value, const Tensor& arg,
                     const Tensor& grad, int64_t num_cols) {
  Call call("spmm_extremum_backward", grad, "the gradient");
  const Layout layout = Layout::of_features(call, grad, "the gradient", value && value->dim() == 2);
  const IndexArray columns = call.indices(col, "col");
  call.require_size(num_cols, "num_cols");
  const Weights weights = value ? weights_of(call, *value, grad, layout, columns.size) : Weights{};
  const Layout of_x = layout.with_rows(num_cols);
  Tensor out = call.empty(of_x.shape, grad.scalar_type());
  call.run(ArgmaxGradientOfX{.dtype = call.floating_dtype(grad, "the gradient"),
                             .col = columns,
                             .num_rows = layout.num_rows,
                             .num_cols = num_cols,
                             .weights = weights,
                             .argmax = argmax_of(call, arg, layout),
                             .grad = dense_input(call, grad, "the gradient", layout),
                             .num_slices = layout.num_slices,
                             .width = layout.width,
                             .out = of_x.packed(out.mutable_data_ptr())});
  return out;
}

// In float32 at least.
Tensor gradient_of_values(const Tensor& rowptr, const Tensor& col, const Tensor& arg,
                          const Tensor& grad, const Tensor& x, bool heads) {
  Call call("spmm_extremum_backward", grad, "the gradient");
  call.require_same_dtype(x, "x", grad, "the gradient");
  const Layout of_x = Layout::of_features(call, x, "x", heads);
  const Csr csr = call.csr(rowptr, col, of_x.num_rows);
  const Layout layout = of_x.with_rows(csr.num_rows);
  call.require(shape_of(grad) == layout.shape, "the gradient has shape ", shape_of(grad),
               ", but rowptr and x call for ", layout.shape);
  const DType dtype = call.floating_dtype(grad, "the gradient");
  Tensor out =
      call.empty(heads ? Shape{csr.num_entries, layout.num_slices} : Shape{csr.num_entries},
                 dtype == DType::kFloat64 ? ScalarType::Double : ScalarType::Float);
  call.run(ArgmaxGradientOfValues{.dtype = dtype,
                                  .csr = csr,
                                  .argmax = argmax_of(call, arg, layout),
                                  .grad = dense_input(call, grad, "the gradient", layout),
                                  .x = dense_input(call, x, "x", of_x),
                                  .num_slices = layout.num_slices,
                                  .width = layout.width,
                                  .sum_slices = !heads,
                                  .out = out.mutable_data_ptr()});
  return out;
}

const Operators kOperators{
    define<&gradient_of_x>(
        "_argmax_gradient_of_x",
        "(Tensor col, Tensor? value, Tensor arg, Tensor grad, SymInt num_cols) -> Tensor"),
    define<&gradient_of_values>(
        "_argmax_gradient_of_values",
        "(Tensor rowptr, Tensor col, Tensor arg, Tensor grad, Tensor x, bool heads) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
