// The CUDA library adds its kernels to the schemas that the CPU library has defined.
#include "ops/registry.h"

namespace fastsparse::ops {

LibraryRole library_role() {
  return {.dispatch_key = "CUDA", .defines_schemas = false};
}

}  // namespace fastsparse::ops
