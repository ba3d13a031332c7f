#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

namespace sim {

// What a real GPU would answer with an error, a hang or an undefined result.
class Misuse : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Calls `thread` once for each thread of the grid. Throws Misuse.
void run_grid(dim3 grid, unsigned block_size, size_t shared_bytes, const Work& thread);

}  // namespace sim
