#pragma once

#include "ops/stable_abi.h"

namespace fastsparse::ops {

// Each file of operators lists them once, with their schemas. The CPU library defines the schemas;
// every library adds its kernels.
class Registry {
 public:
  enum class Role : uint8_t { kSchemas, kKernels };
  using BoxedKernel = void (*)(StableIValue*, uint64_t, uint64_t);

  Registry(Library& library, Role role) : library_(library), role_(role) {}

  void add(const char* name, const char* signature, BoxedKernel kernel);

 private:
  Library& library_;
  Role role_;
};

void add_attention_operators(Registry& registry);
void add_diagonal_operators(Registry& registry);
void add_gather_operators(Registry& registry);
void add_index_operators(Registry& registry);
void add_scatter_operators(Registry& registry);
void add_sddmm_operators(Registry& registry);
void add_softmax_operators(Registry& registry);
void add_sort_operators(Registry& registry);
void add_spmm_operators(Registry& registry);
void add_walk_operators(Registry& registry);

void register_operators(Library& library, Registry::Role role);

}  // namespace fastsparse::ops
