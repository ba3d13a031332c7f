// The argmax among messages, which core/problems/message_argmax.h defines.

#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

// Rows may have any stride. Features that are not adjacent are copied.
DenseInput rows_of(Call& call, const Tensor& tensor, const char* name) {
  const int64_t width = tensor.size(2);
  if (width != 1 && tensor.stride(2) != 1) return {call.contiguous(tensor, name), width, width};
  call.require_same_device(tensor, name);
  if (tensor.numel() == 0) return {};
  return {tensor.const_data_ptr(), width, tensor.stride(0)};
}

// x and edge have one head.
Tensor message_argmax(const Tensor& rowptr, const Tensor& col, const OptionalTensor& edges,
                      const Tensor& x, const Tensor& edge, bool edge_multiplies, bool largest) {
  Call call("message_argmax", x, "x");
  call.require(x.dim() == 3 && x.size(1) == 1, "x has shape ", shape_of(x),
               ", but it must be (nodes, 1, features)");
  const Csr csr = call.csr(rowptr, col, x.size(0));
  const IndexArray order = call.indices(edges, "edges");
  call.require(!edges || order.size == csr.num_entries, "edges has ", order.size,
               " elements, but there are ", csr.num_entries, " entries");
  const Shape expected{csr.num_entries, 1, x.size(2)};
  call.require(shape_of(edge) == expected, "edge has shape ", shape_of(edge),
               ", but the other arguments call for ", expected);
  call.require_same_dtype(edge, "edge", x, "x");
  Tensor out = call.empty({csr.num_rows, x.size(2)}, ScalarType::Long);
  call.run(MessageArgmax{.dtype = call.floating_dtype(x, "x"),
                         .csr = csr,
                         .edges = order,
                         .x = rows_of(call, x, "x"),
                         .edge = rows_of(call, edge, "edge"),
                         .width = x.size(2),
                         .edge_multiplies = edge_multiplies,
                         .largest = largest,
                         .out = static_cast<int64_t*>(out.mutable_data_ptr())});
  return out;
}

const Operators kOperators{
    define<&message_argmax>("_message_argmax",
                            "(Tensor rowptr, Tensor col, Tensor? edges, Tensor x, Tensor edge, "
                            "bool edge_multiplies, bool largest) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
