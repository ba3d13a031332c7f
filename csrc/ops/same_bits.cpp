// torch.equal would take -0.0 for 0.0, never match a NaN, and run several times slower.
#include <atomic>
#include <cstddef>
#include <cstring>

#include "ops/call.h"
#include "ops/cpu_only.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.scalar_type() != b.scalar_type() || shape_of(a) != shape_of(b)) return false;
  Call call("same_bits", a, "a");
  const auto* left = static_cast<const std::byte*>(call.contiguous(a, "a"));
  const auto* right = static_cast<const std::byte*>(call.contiguous(b, "b"));
  const auto size = static_cast<int64_t>(a.element_size());
  std::atomic<bool> same = true;
  cpu::Context context("same_bits", call, torch_threads());
  context.for_each_range(a.numel(), 1, [&](int64_t begin, int64_t end) {
    if (same && std::memcmp(left + begin * size, right + begin * size, (end - begin) * size) != 0) {
      same = false;
    }
  });
  return same;
}

}  // namespace

void add_same_bits_operator(Registry& registry) {
  registry.add("_same_bits", "(Tensor a, Tensor b) -> bool", TORCH_BOX(&same_bits));
}

}  // namespace fastsparse::ops
