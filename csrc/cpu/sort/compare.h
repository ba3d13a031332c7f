// Comparisons of contents, which come before anything derived from an array is used again.
#pragma once

#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

bool same_bytes(Context& context, const void* a, const void* b, int64_t size);

// The arrays have one length, and may differ in width.
bool same_indices(Context& context, const IndexArray& a, const IndexArray& b);

}  // namespace fastsparse::cpu
