#pragma once

#include "cpu/messages/program_interpreter.h"

namespace fastsparse::cpu {

// Runs a program with any kind of result, in tasks that divide the entries.
void run_in_waves(Context& context, const ProgramJob& job);

}  // namespace fastsparse::cpu
