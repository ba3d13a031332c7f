// Scatter without a sort: each chunk of the input is added into a table of states of its own.
#pragma once

#include "core/problems/reduce.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

bool suits_direct_scatter(const Scatter& problem);
void scatter_directly(Context& context, const Scatter& problem);

}  // namespace fastsparse::cpu
