// Whether a GPU can run this build depends on its driver and architecture. Asking at import would
// initialise CUDA, so the library asks the Python loader on each device's first call instead.
#pragma once

#include <cstdint>

#include "stamp/export.h"

namespace fastsparse {

// Writes why the device is unusable into `reason`, or leaves it empty.
using DeviceCheck = void (*)(int32_t device_index, char* reason, int64_t capacity);

// Throws std::runtime_error if the installed check rejects the device. A pass is remembered.
void require_usable_device(int32_t device_index);

}  // namespace fastsparse

FASTSPARSE_EXPORT void fastsparse_set_device_check(fastsparse::DeviceCheck check);
