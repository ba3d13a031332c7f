// Dense times dense, sampled at the stored entries.
#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

Tensor sddmm(const Tensor& rowptr, const Tensor& col, const Tensor& a, const Tensor& b, bool heads,
             const OptionalTensor& /*cache*/) {
  Call call("sddmm", a, "a");
  call.require_same_dtype(b, "b", a, "a");
  const Layout left = Layout::of_features(call, a, "a", heads);
  const Layout right = Layout::of_features(call, b, "b", heads);
  const Csr csr = call.csr(rowptr, col, right.num_rows);
  const Shape expected = right.with_rows(csr.num_rows).shape;
  call.require(left.shape == expected, "a has shape ", left.shape, ", but rowptr and b call for ",
               expected);
  const DType dtype = call.floating_dtype(a, "a");
  Tensor out = call.empty(heads ? Shape{csr.num_entries, left.num_slices} : Shape{csr.num_entries},
                          a.scalar_type());
  call.run(Sddmm{.dtype = dtype,
                 .csr = csr,
                 .a = dense_input(call, a, "a", left),
                 .b = dense_input(call, b, "b", right),
                 .num_slices = left.num_slices,
                 .width = left.width,
                 .sum_slices = !heads,
                 .out = out.mutable_data_ptr()});
  return out;
}

const Operators kOperators{
    define<&sddmm>("sddmm",
                   "(Tensor rowptr, Tensor col, Tensor a, Tensor b, bool heads=False, "
                   "Tensor? cache=None) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
