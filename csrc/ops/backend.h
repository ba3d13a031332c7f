// The seam between the operators and a device. The operators are compiled once, and each native
// library links them with its own definition of `open_backend`.
#pragma once

#include <cstdint>
#include <memory>

#include "core/problem.h"
#include "core/scratch.h"

namespace fastsparse::ops {

// One operator call's hold on a device: its guard, its stream and its faults.
class Backend {
 public:
  virtual ~Backend() = default;

  // Throws a fault as soon as the device can know of it: at once on the CPU, later on a GPU.
  virtual void run(const Problem& problem) = 0;

  // Waits for the work so far, throws its faults, and returns a number from device memory.
  virtual int64_t read(const int64_t* number) = 0;

  // Throws if the device can take no work, which fails an allocation just as a full memory does.
  virtual void require_working() = 0;

  // Sees each allocation before it is first written.
  virtual void on_allocation(void* data, int64_t bytes) = 0;
};

// `operator_name` is a string literal; `device_index` is that of the operands.
std::unique_ptr<Backend> open_backend(const char* operator_name, int32_t device_index,
                                      Scratch& scratch);

}  // namespace fastsparse::ops
