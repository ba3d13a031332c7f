// A sum over an x that exceeds the last-level cache fetches nearly every row from memory. A copy of
// a few features of every row does fit, so the sum can be taken one such tile at a time.
#pragma once

#include "core/problems/reduce.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

bool suits_feature_tiles(const GatherReduce& problem);
void reduce_by_feature_tiles(Context& context, const GatherReduce& problem);

}  // namespace fastsparse::cpu
