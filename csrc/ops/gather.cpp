// The adjoint of scatter_sum: each of `size` positions receives the row of its group.
#include "ops/groups.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

bool has_nan(ScalarType type) {
  return type == ScalarType::Float || type == ScalarType::Double || type == ScalarType::Half ||
         type == ScalarType::BFloat16 || type == ScalarType::ComplexFloat ||
         type == ScalarType::ComplexDouble;
}

Tensor gather(const Tensor& src, int64_t dim, int64_t size, const OptionalTensor& index,
              const OptionalTensor& ptr, const OptionalTensor& order) {
  Call call("gather", src, "src");
  const Layout from = Layout::around(call, src, "src", dim);
  Groups groups(call, size, from.num_rows, index, ptr, order);
  const Layout to = from.with_rows(size);
  Tensor out = call.empty(to.shape, src.scalar_type());
  call.run(Gather{.index = groups.index(),
                  .num_rows = from.num_rows,
                  .allows_gaps = groups.has_gaps(),
                  .x = dense_input(call, src, "src", from),
                  .out = to.packed(out.mutable_data_ptr()),
                  .num_slices = from.num_slices,
                  .width = from.width,
                  .element_bytes = static_cast<int64_t>(src.element_size()),
                  .floating = has_nan(src.scalar_type())});
  return out;
}

const Operators kOperators{define<&gather>("gather", "(" FS_GROUP_ARGUMENTS ") -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
