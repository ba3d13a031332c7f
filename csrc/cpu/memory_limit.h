// Some results grow step by step, and would use up time and memory long before an allocation
// failed. Those that cannot fit are refused first.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>

#include "core/error.h"

namespace fastsparse::cpu {

// How many items of this size the machine's memory holds.
inline int64_t most_items(int64_t item_bytes) {
  static const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return bytes / item_bytes;
}

[[noreturn]] inline void refuse_result(const char* operator_name, const std::string& result) {
  raise(ErrorKind::kMemory, operator_name,
        result + ", which is more than this machine's memory holds");
}

}  // namespace fastsparse::cpu
