#include "ops/cpu_only.h"

namespace fastsparse::ops {
namespace {

void register_cpu_only(Library& library, Registry::Role role) {
  Registry registry(library, role);
  add_same_bits_operator(registry);
  add_sampling_operators(registry);
  add_sparse_product_operators(registry);
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fastsparse, library) {
  register_cpu_only(library, Registry::Role::kSchemas);
}

STABLE_TORCH_LIBRARY_IMPL(fastsparse, CPU, library) {
  register_cpu_only(library, Registry::Role::kKernels);
}

}  // namespace fastsparse::ops
