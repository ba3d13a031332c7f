#pragma once

#include "core/problems/reduce.h"
#include "cuda/context.h"

namespace fastsparse::cuda {

// Runs the scatter without a sort, or returns false if it is one that needs or repays a sort.
bool scatter_by_atomics(Context& context, const Scatter& problem);

}  // namespace fastsparse::cuda
