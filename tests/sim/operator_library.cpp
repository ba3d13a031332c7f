// Makes torch's CPU tensors look as if they were on simulated GPU 2, while GPU 0 is current. The
// shipped operators and CUDA backend are linked with this in place of libtorch_cuda.
#define USE_CUDA

#include <array>
#include <cstring>
#include <vector>

#include "ops/registry.h"
#include "simulator.h"
#include "traffic.h"

namespace {

constexpr int32_t kDevice = 2;

std::array<sim::Stream, sim::kNumDevices> streams{{{0}, {1}, {2}, {3}}};

std::tuple<int64_t, int64_t, int64_t> costs() {
  return {sim::costs().launches, sim::costs().allocated_bytes, sim::costs().waits};
}

void set_trouble(int64_t trouble) {
  streams.at(kDevice).trouble = static_cast<sim::Trouble>(trouble);
}

// Each must be contiguous. The results and scratch memory of later calls are watched too.
void watch(const std::vector<fastsparse::ops::Tensor>& tensors) {
  for (const auto& tensor : tensors) {
    sim::watch(tensor.const_data_ptr(),
               tensor.numel() * static_cast<int64_t>(tensor.element_size()));
  }
}

}  // namespace

STABLE_TORCH_LIBRARY(simulator, library) {
  library.def("costs() -> (int, int, int)");
  library.def("set_trouble(int trouble) -> ()");
  library.def("watch(Tensor[] tensors) -> ()");
  library.def("take_traffic() -> int");
}

STABLE_TORCH_LIBRARY_IMPL(simulator, CompositeExplicitAutograd, library) {
  library.impl("costs", TORCH_BOX(&costs));
  library.impl("set_trouble", TORCH_BOX(&set_trouble));
  library.impl("watch", TORCH_BOX(&watch));
  library.impl("take_traffic", TORCH_BOX(&sim::take_traffic));
}

struct CUDAGuardOpaque {
  int previous_device;
};

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {

AOTITorchError aoti_torch_create_cuda_guard(int32_t device_index, CUDAGuardHandle* ret_guard) {
  *ret_guard = new CUDAGuardOpaque{sim::exchange_device(device_index)};
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError aoti_torch_delete_cuda_guard(CUDAGuardHandle guard) {
  sim::exchange_device(guard->previous_device);
  delete guard;
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError aoti_torch_get_current_cuda_stream(int32_t device_index, void** ret_stream) {
  *ret_stream = &streams.at(device_index);
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError __wrap_aoti_torch_get_device_index(AtenTensorHandle /*tensor*/, int32_t* index) {
  *index = kDevice;
  return AOTI_TORCH_SUCCESS;
}

decltype(aoti_torch_empty_strided) __real_aoti_torch_empty_strided;

AOTITorchError __wrap_aoti_torch_empty_strided(int64_t rank, const int64_t* sizes,
                                               const int64_t* strides, int32_t dtype,
                                               int32_t device_type, int32_t device_index,
                                               AtenTensorHandle* tensor) {
  if (device_index != kDevice ||
      __real_aoti_torch_empty_strided(rank, sizes, strides, dtype, device_type, -1, tensor) != 0) {
    return AOTI_TORCH_FAILURE;
  }
  void* data = nullptr;
  int64_t bytes = 0;
  aoti_torch_get_data_ptr(*tensor, &data);
  aoti_torch_get_storage_size(*tensor, &bytes);
  sim::costs().allocated_bytes += bytes;
  if (sim::is_watching()) sim::watch(data, bytes);
  if (bytes > 0) std::memset(data, sim::kJunk, bytes);
  return AOTI_TORCH_SUCCESS;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace fastsparse::ops {

LibraryRole library_role() {
  return {.dispatch_key = "CPU", .defines_schemas = true};
}

}  // namespace fastsparse::ops
