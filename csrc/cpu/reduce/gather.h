#pragma once

#include "core/problems/gather.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

// Gathers the positions [begin, end) of one slice into `out`, from its first row on. Returns false
// after reporting a fault.
bool gather_rows(const Gather& problem, int64_t slice, int64_t begin, int64_t end, void* out,
                 FaultLog& faults);

}  // namespace fastsparse::cpu
