// Some results grow step by step, and would use up time and memory long before an allocation
// failed. Those that cannot fit are refused first.
#pragma once

#include <cstdint>
#include <string>

#include "core/error.h"

namespace fastsparse::cpu {

// How many items of this size the memory of the machine, or of the container, holds.
int64_t most_items(int64_t item_bytes);

// The same, or fewer if the process has less left under a resource limit. It makes system calls.
int64_t most_new_items(int64_t item_bytes);

[[noreturn]] inline void refuse_result(const char* operator_name, const std::string& result) {
  raise(ErrorKind::kMemory, operator_name,
        result + ", which is more than the available memory holds");
}

}  // namespace fastsparse::cpu
