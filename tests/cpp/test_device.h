// The kernel tests are written once. Each test program links them with its own devices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/problem.h"

namespace fastsparse::test {

class TestDevice {
 public:
  virtual ~TestDevice() = default;

  // Memory that both the test and the kernels can use. It is filled with junk, is exactly this
  // long as far as AddressSanitizer is concerned, and lasts as long as the device.
  virtual void* allocate(int64_t bytes) = 0;

  // Runs the problem to its end, and throws its fault.
  virtual void run(const Problem& problem) = 0;
};

// The configurations under which every kernel test runs.
std::vector<std::string> test_device_names();
std::unique_ptr<TestDevice> open_test_device(const std::string& name);

}  // namespace fastsparse::test
