// Devices, memory and streams. Work runs as it is submitted, unless its stream is capturing.
#include <cuda_runtime.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <string>

#include "scheduler.h"

namespace sim {
namespace {

constexpr int kL2Bytes = 64 << 10;  // in proportion to the inputs of tests
constexpr size_t kMostSharedBytes = 48 << 10;
constexpr std::align_val_t kAlignment{64};

struct Allocation {
  int device;
  int64_t bytes;
};

std::recursive_mutex mutex;
auto& allocations = *new std::map<const char*, Allocation>;  // outlives the leak check
std::map<std::pair<const void*, int>, void*> symbols;

thread_local int current_device = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
thread_local std::string last_error;

template <class Call>
cudaError_t attempt(Call call) {
  const std::scoped_lock lock(mutex);
  try {
    call();
    return cudaSuccess;
  } catch (const Misuse& misuse) {
    last_error = misuse.what();
    return cudaErrorUnknown;
  }
}

void require_current(int device, const std::string& what) {
  if (device == current_device) return;
  throw Misuse(what + " belongs to device " + std::to_string(device) + ", but device " +
               std::to_string(current_device) + " is current");
}

void check_stream(const Stream* stream) {
  if (stream == nullptr) throw Misuse("the default stream is not the caller's");
  require_current(stream->device, "the stream");
}

void check_pointer(const void* word) {
  const auto* address = static_cast<const char*>(word);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return;
  const auto& [start, allocation] = *std::prev(after);
  if (address < start + allocation.bytes) require_current(allocation.device, "a pointer");
}

void check_allocation_is_legal() {
  if (capture_mode != cudaStreamCaptureModeRelaxed) {
    throw Misuse("allocating outside the relaxed mode would break any capture under way");
  }
}

}  // namespace

int exchange_device(int device) {
  return std::exchange(current_device, device);
}

void* allocate(int device, int64_t bytes) {
  const std::scoped_lock lock(mutex);
  void* data = bytes < kMappedBytes ? std::memset(operator new(bytes, kAlignment), kJunk, bytes)
                                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  costs().allocated_bytes += bytes;
  allocations[static_cast<char*>(data)] = {device, bytes};
  return data;
}

void release(void* data) {
  const std::scoped_lock lock(mutex);
  const int64_t bytes = allocations.extract(static_cast<char*>(data)).mapped().bytes;
  if (bytes < kMappedBytes) {
    operator delete(data, kAlignment);
  } else {
    munmap(data, bytes);
  }
}

Costs& costs() {
  static Costs costs;
  return costs;
}

cudaError_t submit(cudaStream_t stream, const std::vector<const void*>& words, Work work,
                   int launches) {
  return attempt([&] {
    costs().launches += launches;
    check_stream(stream);
    std::ranges::for_each(words, check_pointer);
    if (stream->is_capturing) {
      stream->captured.push_back(std::move(work));
    } else {
      work();
    }
  });
}

cudaError_t submit_kernel(const cudaLaunchConfig_t& config, const std::vector<const void*>& words,
                          Work thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  const size_t shared_bytes = config.dynamicSmemBytes;
  if (grid.x - 1 >= INT32_MAX || grid.y - 1 >= 65535 || grid.z != 1 || block.x - 1 >= 1024 ||
      block.y != 1 || block.z != 1 || shared_bytes > kMostSharedBytes) {
    return attempt([] { throw Misuse("the launch has an invalid shape"); });
  }
  return submit(config.stream, words,
                [=, thread = std::move(thread)] { run_grid(grid, block.x, shared_bytes, thread); });
}

cudaError_t copy_of_symbol(void** address, const void* symbol, size_t bytes) {
  return attempt([&] {
    check_allocation_is_legal();
    void*& copy = symbols[{symbol, current_device}];
    if (copy == nullptr) {
      copy = std::memcpy(allocate(current_device, static_cast<int64_t>(bytes)), symbol, bytes);
    }
    *address = copy;
  });
}

}  // namespace sim

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorIllegalAddress) return "an illegal memory access";
  if (error == cudaErrorStreamCaptureInvalidated) return "an earlier error during capture";
  return sim::last_error.c_str();
}

cudaError_t cudaGetDevice(int* device) {
  *device = sim::current_device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int device) {
  *value = sim::kL2Bytes;
  return 0 <= device && device < sim::kNumDevices ? cudaSuccess : cudaErrorUnknown;
}

cudaError_t cudaDeviceSynchronize() {
  return sim::attempt([] { ++sim::costs().waits; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return sim::attempt([&] {
    sim::check_stream(stream);
    if (stream->is_capturing) throw sim::Misuse("a capturing stream cannot be waited for");
    ++sim::costs().waits;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream->trouble == sim::Trouble::kNeverFinishes) return cudaErrorNotReady;
  if (stream->trouble == sim::Trouble::kIllegalAddress) return cudaErrorIllegalAddress;
  return sim::attempt([&] {
    sim::check_stream(stream);
    if (stream->is_capturing) throw sim::Misuse("a capturing stream cannot be queried");
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return sim::attempt([&] {
    sim::check_stream(stream);
    *status = stream->is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (stream->trouble == sim::Trouble::kCaptureInvalidated) {
      *status = cudaStreamCaptureStatusInvalidated;
    }
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, sim::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags) {
  static auto* const kept = new std::vector<void*>;  // reachable, so not a leak
  return sim::attempt([&] {
    sim::check_allocation_is_legal();
    if (flags != (cudaHostAllocPortable | cudaHostAllocMapped)) {
      throw sim::Misuse("kernels cannot reach host memory that is not portable and mapped");
    }
    *memory = kept->emplace_back(std::memset(operator new(bytes), sim::kJunk, bytes));
  });
}

cudaError_t cudaMemsetAsync(void* data, int byte, size_t bytes, cudaStream_t stream) {
  return sim::submit(stream, {data}, [=] { std::memset(data, byte, bytes); });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return sim::submit(stream, {source}, [=] { std::memcpy(target, source, bytes); });
}
