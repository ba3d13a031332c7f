#pragma once

#include "core/problems/indices.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

// Returns false, and reports nothing, if the index is unsorted or out of range.
bool compress_if_sorted(Context& context, const CompressIndex& problem);

}  // namespace fastsparse::cpu
