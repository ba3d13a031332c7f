// The operators that have no kernel on other devices, and so call theirs without a backend.
#pragma once

#include "ops/operators.h"

namespace fastsparse::ops {

void add_same_bits_operator(Registry& registry);
void add_sampling_operators(Registry& registry);
void add_sparse_product_operators(Registry& registry);

}  // namespace fastsparse::ops
