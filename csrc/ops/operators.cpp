#include "ops/operators.h"

#include <string>

namespace fastsparse::ops {

void Registry::add(const char* name, const char* signature, BoxedKernel kernel) {
  if (role_ == Role::kSchemas) {
    library_.def((std::string(name) + signature).c_str());
  } else {
    library_.impl(name, kernel);
  }
}

void register_operators(Library& library, Registry::Role role) {
  Registry registry(library, role);
  add_attention_operators(registry);
  add_diagonal_operators(registry);
  add_gather_operators(registry);
  add_index_operators(registry);
  add_scatter_operators(registry);
  add_sddmm_operators(registry);
  add_softmax_operators(registry);
  add_sort_operators(registry);
  add_spmm_operators(registry);
  add_walk_operators(registry);
}

}  // namespace fastsparse::ops
