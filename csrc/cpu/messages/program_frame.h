#pragma once

#include <vector>

#include "cpu/messages/program_plan.h"

namespace fastsparse::cpu {

// Chooses the size of a block, and gives the steps' slots their memory. `operand_bytes` is what an
// entry keeps in L1 beside its values.
void lay_out_frame(ProgramPlan& plan, const std::vector<Slot>& slots, int64_t operand_bytes,
                   int64_t num_entries);

}  // namespace fastsparse::cpu
