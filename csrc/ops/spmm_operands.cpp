#include "ops/spmm_operands.h"

#include <algorithm>
#include <array>
#include <span>

namespace fastsparse::ops {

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

SpmmOperands::SpmmOperands(Call& call, const Tensor& rowptr, const Tensor& col,
                           const OptionalTensor& order, const OptionalTensor& value,
                           const Tensor& x)
    : call_(call),
      type_(x.scalar_type()),
      layout_(Layout::of_features(call, x, "x", value && value->dim() == 2)),
      problem{.dtype = call.dtype(x, "x"),
              .csr = call.csr(rowptr, col, layout_.num_rows),
              .x = dense_input(call, x, "x", layout_),
              .num_slices = layout_.num_slices,
              .width = layout_.width} {
  if (!value) return;
  problem.weights = weights_of(call, *value, x, layout_, problem.csr.num_entries);
  problem.weights.index = call.indices(order, "order");
  call.require(!order || problem.weights.index.size == problem.csr.num_entries,
               "order and col differ in length");
}

ReduceResult SpmmOperands::allocate(Reduction reduction, bool writes_arg) {
  ReduceResult result(call_, reduction, layout_.with_rows(problem.csr.num_rows), type_,
                      writes_arg ? std::optional(problem.csr.num_entries) : std::nullopt);
  problem.output = result.output;
  return result;
}

}  // namespace fastsparse::ops
