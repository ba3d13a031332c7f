// The dense form of a matrix, and the gradient of that.
#include "cpu/matrix/dense.h"

#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

Tensor csr_to_dense(const Tensor& rowptr, const Tensor& col, const Tensor& value,
                    int64_t num_cols) {
  Call call("to_dense", value, "value");
  cpu::Context context("to_dense", call, torch_threads());
  const Csr csr = call.csr(rowptr, col, num_cols);
  const Layout layout = Layout::around(call, value, "value", 0);
  call.require(layout.num_rows == csr.num_entries, "value has shape ", layout.shape,
               ", but there are ", csr.num_entries, " entries");
  Shape shape = layout.with_rows(num_cols).shape;
  shape.insert(shape.begin(), csr.num_rows);
  Tensor dense = call.empty(shape, value.scalar_type());
  cpu::csr_to_dense(context, csr, layout.width * static_cast<int64_t>(value.element_size()),
                    call.contiguous(value, "value"), dense.mutable_data_ptr());
  return dense;
}

Tensor sparse_mask(const Tensor& rowptr, const Tensor& col, const Tensor& dense) {
  Call call("to_dense", dense, "dense");
  cpu::Context context("to_dense", call, torch_threads());
  const Layout layout = Layout::around(call, dense, "dense", 1);
  const Csr csr = call.csr(rowptr, col, layout.num_rows);
  call.require(layout.num_slices == csr.num_rows, "dense has shape ", layout.shape,
               ", but there are ", csr.num_rows, " rows");
  Shape shape = layout.with_rows(csr.num_entries).shape;
  shape.erase(shape.begin());
  Tensor value = call.empty(shape, dense.scalar_type());
  cpu::sparse_mask(context, csr, layout.width * static_cast<int64_t>(dense.element_size()),
                   call.contiguous(dense, "dense"), value.mutable_data_ptr());
  return value;
}

const Operators kOperators{
    define<&csr_to_dense>("_csr_to_dense",
                          "(Tensor rowptr, Tensor col, Tensor value, SymInt num_cols) -> Tensor"),
    define<&sparse_mask>("_sparse_mask", "(Tensor rowptr, Tensor col, Tensor dense) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
