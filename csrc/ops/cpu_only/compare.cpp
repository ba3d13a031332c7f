// torch.equal would take -0.0 for 0.0, never match a NaN, and run several times slower.
#include "cpu/sort/compare.h"

#include "ops/call.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.scalar_type() != b.scalar_type() || shape_of(a) != shape_of(b)) return false;
  Call call("same_bits", a, "a");
  cpu::Context context("same_bits", call, torch_threads());
  return cpu::same_bytes(context, call.contiguous(a, "a"), call.contiguous(b, "b"),
                         a.numel() * static_cast<int64_t>(a.element_size()));
}

bool same_indices(const Tensor& a, const Tensor& b) {
  if (shape_of(a) != shape_of(b)) return false;
  Call call("same_indices", a, "a");
  cpu::Context context("same_indices", call, torch_threads());
  return cpu::same_indices(context, call.indices_of_any_shape(a, "a"),
                           call.indices_of_any_shape(b, "b"));
}

const Operators kOperators{define<&same_bits>("_same_bits", "(Tensor a, Tensor b) -> bool"),
                           define<&same_indices>("_same_indices", "(Tensor a, Tensor b) -> bool")};

}  // namespace
}  // namespace fastsparse::ops
