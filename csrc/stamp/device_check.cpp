#include "stamp/device_check.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <stdexcept>

namespace fastsparse {
namespace {

constexpr size_t kMaxDevices = 128;  // torch's device index is an int8_t.
constexpr int64_t kReasonCapacity = 2048;

// No lock: the check takes Python's GIL, which a thread waiting here might hold.
std::atomic<DeviceCheck> installed_check;
std::array<std::atomic<bool>, kMaxDevices> passed;

}  // namespace

void require_usable_device(int32_t device_index) {
  const DeviceCheck check = installed_check;
  if (check == nullptr || passed.at(device_index)) return;

  std::array<char, kReasonCapacity> reason{};
  check(device_index, reason.data(), kReasonCapacity);
  if (reason.front() != '\0') throw std::runtime_error(reason.data());
  passed.at(device_index) = true;
}

}  // namespace fastsparse

void fastsparse_set_device_check(fastsparse::DeviceCheck check) {
  fastsparse::installed_check = check;
}
