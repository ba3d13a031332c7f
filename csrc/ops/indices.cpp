// Conversions and checks of index arrays.
#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

Tensor ind2ptr(const Tensor& index, int64_t size) {
  Call call("ind2ptr", index, "index");
  call.require_size(size, "size");
  const IndexArray sorted = call.indices(index, "index");
  Tensor ptr = call.empty_indices(size + 1, index.scalar_type(), sorted.size);
  call.run(CompressIndex{sorted, index_output(ptr)});
  return ptr;
}

Tensor ptr2ind(const Tensor& ptr, int64_t length) {
  Call call("ptr2ind", ptr, "ptr");
  const Csr runs = call.segments(ptr, "ptr", length, true);
  Tensor index = call.empty_indices(length, ptr.scalar_type(), runs.num_rows);
  call.run(ExpandPointers{runs, index_output(index)});
  return index;
}

// Raises at once on any device, and returns the flags of InspectPattern.
int64_t inspect_pattern(const OptionalTensor& row, const OptionalTensor& rowptr, const Tensor& col,
                        int64_t num_rows, int64_t num_cols) {
  Call call("SparseTensor", col, "col");
  call.require(num_rows >= 0 && num_cols >= 0, "the sizes must not be negative");
  call.require(row.has_value() != rowptr.has_value(), "exactly one of row and rowptr is checked");
  const IndexArray cols = call.indices(col, "col");
  InspectPattern problem{.csr = {{}, cols, num_rows, num_cols, cols.size},
                         .row = call.indices(row, "row"),
                         .findings = call.allocate<int64_t>(1)};
  if (rowptr) problem.csr = call.csr(*rowptr, col, num_cols);
  call.require(!row || problem.row.size == cols.size, "row and col differ in length");
  call.run(problem);
  return call.read(problem.findings);
}

// See FlattenIndex. The result is int64 and has the shape of `index`.
Tensor flatten_index(const Tensor& index, int64_t dim, int64_t bound) {
  Call call("flatten_index", index, "index");
  call.require_size(bound, "the size of the indexed axis");
  const Layout layout = Layout::around(call, index, "index", dim);
  int64_t extent = 0;
  call.require(!__builtin_mul_overflow(layout.num_slices * layout.width, bound, &extent),
               "a tensor of shape ", layout.with_rows(bound).shape, " is too large");
  const IndexArray indices = call.indices_of_any_shape(index, "index");
  // Refused here because a GPU would have no index in range to put in a faulty one's place.
  if (bound == 0 && indices.size > 0) {
    call.reject("the axis that index applies to is empty", ErrorKind::kIndex);
  }
  Tensor offsets = call.empty(layout.shape, ScalarType::Long);
  call.run(FlattenIndex{indices, layout.num_slices, layout.num_rows, layout.width, bound,
                        index_output(offsets)});
  return offsets;
}

void require_unedited(const Tensor& index, const Tensor& copy) {
  Call call("require_unedited", index, "index");
  call.require(shape_of(index) == shape_of(copy), "the shape of index has been edited");
  call.run(RequireUnedited{call.indices_of_any_shape(index, "index"),
                           call.indices_of_any_shape(copy, "copy")});
}

const Operators kOperators{
    define<&require_unedited>("_require_unedited", "(Tensor index, Tensor copy) -> ()"),
    define<&ind2ptr>("ind2ptr", "(Tensor index, SymInt size) -> Tensor"),
    define<&ptr2ind>("ptr2ind", "(Tensor ptr, SymInt length) -> Tensor"),
    define<&inspect_pattern>(
        "_inspect_pattern",
        "(Tensor? row, Tensor? rowptr, Tensor col, int num_rows, int num_cols) -> int"),
    define<&flatten_index>("_flatten_index", "(Tensor index, int dim, SymInt bound) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
