// The CUDA library adds its kernels to the schemas that the CPU library has defined.
#include "ops/operators.h"

namespace fastsparse::ops {

STABLE_TORCH_LIBRARY_IMPL(fastsparse, CUDA, library) {
  register_operators(library, Registry::Role::kKernels);
}

}  // namespace fastsparse::ops
