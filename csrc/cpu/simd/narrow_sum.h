#pragma once

#include "cpu/reduce/window.h"

namespace fastsparse::cpu::FS_ISA {

// The sum or mean of each row of a window that is at most kWidestNarrowSum features wide.
template <class T>
bool sum_narrow_rows(const ReduceWindow& window);

}  // namespace fastsparse::cpu::FS_ISA
