#include "ops/dense_operand.h"

#include <algorithm>
#include <array>
#include <span>

namespace fastsparse::ops {

Layout Layout::around(const Call& call, const Tensor& tensor, const char* name, int64_t dim) {
  Layout layout{.shape = shape_of(tensor)};
  const int64_t rank = std::ssize(layout.shape);
  call.require(-rank <= dim && dim < rank, name, " has shape ", layout.shape, " and no axis ", dim);
  layout.row_axis = dim < 0 ? dim + rank : dim;
  layout.num_rows = layout.shape[layout.row_axis];
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis < layout.row_axis) layout.num_slices *= layout.shape[axis];
    if (axis > layout.row_axis) layout.width *= layout.shape[axis];
  }
  return layout;
}

Layout Layout::of_features(const Call& call, const Tensor& tensor, const char* name, bool heads) {
  if (!heads) return around(call, tensor, name, greater<int64_t>(tensor.dim() - 2, 0));
  const Shape shape = shape_of(tensor);
  call.require(shape.size() == 3, name, " has shape ", shape,
               ", but with one value per head it must be (nodes, heads, features)");
  return {shape, 0, shape[1], shape[0], shape[2], true};
}

Layout Layout::with_rows(int64_t count) const {
  Layout layout = *this;
  layout.shape[row_axis] = count;
  layout.num_rows = count;
  return layout;
}

DenseInput dense_input(Call& call, const Tensor& tensor, const char* name, const Layout& layout) {
  // Column slices such as x[:, :16] and broadcast rows are common, and need no copy.
  if (layout.shape.size() == 2 && layout.row_axis == 0 &&
      (layout.width == 1 || tensor.stride(1) == 1)) {
    call.require_same_device(tensor, name);
    return {tensor.const_data_ptr(), 0, tensor.stride(0)};
  }
  return layout.packed(call.contiguous(tensor, name));
}

Weights weights_of(Call& call, const Tensor& value, const Tensor& x, const Layout& layout,
                   int64_t num_entries) {
  call.require_same_dtype(value, "value", x, "x");
  const std::array sizes{num_entries, layout.num_slices};
  const auto expected = std::span(sizes).first(layout.slices_are_heads ? 2 : 1);
  if (!std::ranges::equal(value.sizes(), expected)) {
    call.reject("value has shape " + to_text(shape_of(value)) + ", but col and x call for " +
                to_text(Shape(expected.begin(), expected.end())));
  }
  return {.data = call.contiguous(value, "value"),
          .entry_stride = layout.slices_are_heads ? layout.num_slices : 1,
          .slice_stride = layout.slices_are_heads ? 1 : 0,
          .index = {}};
}

}  // namespace fastsparse::ops
