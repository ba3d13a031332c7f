// Runs the operators on a GPU, under torch's device guard and on torch's current stream.
#define USE_CUDA  // declares the two of them in torch's headers

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "core/error.h"
#include "cuda/kernels.h"
#include "ops/backend.h"
#include "ops/stable_abi.h"
#include "stamp/device_check.h"

namespace fastsparse::ops {
namespace {

// Only torch's own guard may change the device. torch defers some of its switches, and would apply
// a pending one on top of a plain runtime call.
class DeviceGuard {
 public:
  explicit DeviceGuard(int32_t device) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_create_cuda_guard(device, &handle_));
  }
  ~DeviceGuard() { aoti_torch_delete_cuda_guard(handle_); }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  CUDAGuardHandle handle_ = nullptr;
};

cudaStream_t current_stream(int32_t device) {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  return static_cast<cudaStream_t>(stream);
}

bool wants_sync_checks() {
  const char* setting = std::getenv("FASTSPARSE_SYNC_CHECKS");
  return setting != nullptr && std::string_view(setting) == "1";
}

std::mutex tuning_mutex;
cuda::Tuning shared_tuning;

cuda::Tuning current_tuning() {
  const std::scoped_lock lock(tuning_mutex);
  return shared_tuning;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const char* operator_name, int32_t device, Scratch& scratch)
      : guard_(device),
        context_(operator_name, device, current_stream(device), scratch, current_tuning()) {
    context_.raise_pending_fault();
  }

  void run(const Problem& problem) override {
    std::visit([&](const auto& alternative) { cuda::run(context_, alternative); }, problem);
    if (sync_checks_) context_.finish();
  }

  int64_t read(const int64_t* number) override { return context_.read(number); }

  void require_working() override { context_.require_working(); }

  void on_allocation(void* /*data*/, int64_t /*bytes*/) override {}

 private:
  DeviceGuard guard_;
  cuda::Context context_;
  bool sync_checks_ = wants_sync_checks();
};

void check_errors() {
  for (const int device : cuda::used_devices()) {
    const DeviceGuard guard(device);
    cuda::finish_device(device);
  }
}

// For the exit, where a device may never finish: a peer may have left a collective unmatched.
void check_errors_within(double seconds) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
  for (const int device : cuda::used_devices()) {
    const DeviceGuard guard(device);
    cuda::finish_stream_by(deadline, device, current_stream(device));
  }
}

// Sets a member of cuda::Tuning for the whole process, and returns its previous value.
int64_t tune(const std::string& name, int64_t value) {
  using Knob = std::pair<std::string_view, int64_t cuda::Tuning::*>;
  constexpr std::array kKnobs{Knob{"l2_percent", &cuda::Tuning::l2_percent},
                              Knob{"narrowest_tile", &cuda::Tuning::narrowest_tile},
                              Knob{"reuse", &cuda::Tuning::reuse},
                              Knob{"entries_per_group", &cuda::Tuning::entries_per_group},
                              Knob{"piece_steps", &cuda::Tuning::piece_steps},
                              Knob{"most_slots", &cuda::Tuning::most_slots},
                              Knob{"warps_per_block", &cuda::Tuning::warps_per_block},
                              Knob{"narrow_scatter", &cuda::Tuning::narrow_scatter},
                              Knob{"small_scatter", &cuda::Tuning::small_scatter}};
  const auto* knob = std::ranges::find(kKnobs, name, &Knob::first);
  if (knob == kKnobs.end() || value < 1 || value > (1 << 24)) {
    raise(ErrorKind::kValue, "_tune",
          name + " must be a tuning constant, with a value in [1, 2^24]");
  }
  const std::scoped_lock lock(tuning_mutex);
  return std::exchange(shared_tuning.*knob->second, value);
}

}  // namespace

std::unique_ptr<Backend> open_backend(const char* operator_name, int32_t device_index,
                                      Scratch& scratch) {
  if (device_index < 0) {
    raise(ErrorKind::kValue, operator_name, "some arguments are on the CPU and others on a GPU");
  }
  require_usable_device(device_index);
  return std::make_unique<CudaBackend>(operator_name, device_index, scratch);
}

STABLE_TORCH_LIBRARY_FRAGMENT(fastsparse, library) {
  library.def("_check_errors() -> ()");
  library.def("_check_errors_within(float seconds) -> ()");
  library.def("_tune(str name, int value) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(fastsparse, CompositeExplicitAutograd, library) {
  library.impl("_check_errors", TORCH_BOX(&check_errors));
  library.impl("_check_errors_within", TORCH_BOX(&check_errors_within));
  library.impl("_tune", TORCH_BOX(&tune));
}

}  // namespace fastsparse::ops
