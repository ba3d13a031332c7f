// The inner loops are compiled once per instruction set, and one set is chosen at run time.
#pragma once

#include <string>
#include <vector>

#include "cpu/reduce/window.h"

namespace fastsparse::cpu {

// Those that this machine can run, from the plainest to the best.
std::vector<std::string> supported_instruction_sets();

// The best one, unless FASTSPARSE_CPU_ISA or `use_instruction_set` named another.
std::string active_instruction_set();
const SimdKernels& simd_kernels();

// Throws std::invalid_argument for a set that this machine cannot run.
void use_instruction_set(const std::string& name);

}  // namespace fastsparse::cpu
