// g-SpMM, which core/problems/gspmm.h defines, and the argmax among messages.

#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Target = GSpmm::Target;

IndexArray permutation(Call& call, const OptionalTensor& tensor, const char* name, const Csr& csr) {
  const IndexArray indices = call.indices(tensor, name);
  call.require(!tensor || indices.size == csr.num_entries, name, " has ", indices.size,
               " elements, but there are ", csr.num_entries, " entries");
  return indices;
}

// Rows may have any stride, and all heads may share their features. Anything else is copied.
DenseInput heads_of(Call& call, const OptionalTensor& tensor, const char* name, int64_t num_rows,
                    const Tensor& like) {
  if (!tensor) return {};
  const int64_t num_heads = like.size(1);
  const int64_t width = like.size(2);
  const Shape expected{num_rows, num_heads, width};
  call.require(shape_of(*tensor) == expected, name, " has shape ", shape_of(*tensor),
               ", but the other arguments call for ", expected);
  call.require_same_dtype(*tensor, name, like, "the other operands");
  const int64_t head_stride = num_heads == 1 ? width : tensor->stride(1);
  if ((width != 1 && tensor->stride(2) != 1) || (head_stride != width && head_stride != 0)) {
    return {call.contiguous(*tensor, name), width, num_heads * width};
  }
  call.require_same_device(*tensor, name);
  if (tensor->numel() == 0) return {};
  return {tensor->const_data_ptr(), head_stride, tensor->stride(0)};
}

Tensor gspmm(const Tensor& rowptr, const Tensor& col, const OptionalTensor& entries,
             const OptionalTensor& edges, int64_t num_cols, const OptionalTensor& row,
             const OptionalTensor& column, const OptionalTensor& edge,
             const OptionalTensor& weights, const OptionalTensor& z_row,
             const OptionalTensor& z_column, const OptionalTensor& z_edge, double negative_slope,
             bool edge_multiplies, bool slope_only, int64_t target) {
  Call call("gspmm", col, "col");
  OptionalTensor first;
  for (const OptionalTensor* operand : {&row, &column, &edge, &z_row, &z_column, &z_edge}) {
    if (!first) first = *operand;
  }
  if (!first || first->dim() != 3)
    call.reject("an operand of shape (rows, heads, features) is needed");
  call.require(in_range(target, 3), "target is ", target, ", outside the valid range [0, 2]");
  const Tensor& like = *first;
  const DType dtype = call.floating_dtype(like, "an operand");
  const ScalarType wide = dtype == DType::kFloat64 ? ScalarType::Double : ScalarType::Float;
  const Csr csr = call.csr(rowptr, col, num_cols);
  const Shape per_entry{csr.num_entries, like.size(1)};
  if (weights) {
    call.require(shape_of(*weights) == per_entry && weights->scalar_type() == wide,
                 "weights must have shape ", per_entry, " and dtype ", wide);
  }
  const auto operands_of = [&](const auto& of_rows, const auto& of_columns, const auto& of_edges) {
    return EntryOperands{heads_of(call, of_rows, "the rows' features", csr.num_rows, like),
                         heads_of(call, of_columns, "the columns' features", num_cols, like),
                         heads_of(call, of_edges, "the edge features", csr.num_entries, like)};
  };
  GSpmm problem{.dtype = dtype,
                .csr = csr,
                .entries = permutation(call, entries, "entries", csr),
                .edges = permutation(call, edges, "edges", csr),
                .weights = weights ? call.contiguous(*weights, "weights") : nullptr,
                .factors = operands_of(row, column, edge),
                .argument = operands_of(z_row, z_column, z_edge),
                .negative_slope = negative_slope,
                .edge_multiplies = edge_multiplies,
                .slope_only = slope_only,
                .num_heads = like.size(1),
                .width = like.size(2),
                .target = static_cast<Target>(target)};
  const int64_t length = problem.target == Target::kRows ? csr.num_rows : csr.num_entries;
  Tensor out = problem.target == Target::kWeights
                   ? call.empty(per_entry, wide)
                   : call.empty({length, problem.num_heads, problem.width}, like.scalar_type());
  problem.out = out.mutable_data_ptr();
  call.run(problem);
  return out;
}

// x and edge have one head.
Tensor message_argmax(const Tensor& rowptr, const Tensor& col, const OptionalTensor& edges,
                      const Tensor& x, const Tensor& edge, bool edge_multiplies, bool largest) {
  Call call("message_argmax", x, "x");
  call.require(x.dim() == 3 && x.size(1) == 1, "x has shape ", shape_of(x),
               ", but it must be (nodes, 1, features)");
  const Csr csr = call.csr(rowptr, col, x.size(0));
  Tensor out = call.empty({csr.num_rows, x.size(2)}, ScalarType::Long);
  call.run(MessageArgmax{.dtype = call.floating_dtype(x, "x"),
                         .csr = csr,
                         .edges = permutation(call, edges, "edges", csr),
                         .x = heads_of(call, x, "x", csr.num_cols, x),
                         .edge = heads_of(call, edge, "the edge features", csr.num_entries, x),
                         .width = x.size(2),
                         .edge_multiplies = edge_multiplies,
                         .largest = largest,
                         .out = static_cast<int64_t*>(out.mutable_data_ptr())});
  return out;
}

const Operators kOperators{
    define<&gspmm>(
        "_gspmm_kernel",
        "(Tensor rowptr, Tensor col, Tensor? entries, Tensor? edges, SymInt num_cols, "
        "Tensor? row, Tensor? column, Tensor? edge, Tensor? weights, "
        "Tensor? z_row, Tensor? z_column, Tensor? z_edge, "
        "float negative_slope, bool edge_multiplies, bool slope_only, int target) -> Tensor"),
    define<&message_argmax>("_message_argmax",
                            "(Tensor rowptr, Tensor col, Tensor? edges, Tensor x, Tensor edge, "
                            "bool edge_multiplies, bool largest) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
