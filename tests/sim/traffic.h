// Counts the bytes that kernels read and write in the memory that a test watches.
#pragma once

#include <cstdint>

namespace sim {

void watch(const void* data, int64_t bytes);
bool is_watching();

// Ends the watch, and returns the count.
int64_t take_traffic();

}  // namespace sim
