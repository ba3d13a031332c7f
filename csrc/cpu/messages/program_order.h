#pragma once

#include <vector>

#include "cpu/messages/program_plan.h"

namespace fastsparse::cpu {

// Keeps the steps that some result needs.
void drop_unused_steps(ProgramPlan& plan, int64_t num_slots);

// Reorders steps so that their values die early, which keeps the frame small.
void order_steps(std::vector<Step>& steps, const std::vector<Slot>& slots);

}  // namespace fastsparse::cpu
