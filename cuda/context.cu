#include "cuda/context.h"

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "cuda/status.h"

namespace fastsparse::cuda {

struct Context::Device {
  explicit Device(int index) {
    check(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, index), "query the device");
  }

  int l2_bytes = 0;
  FaultChannel faults;
};

namespace {

std::mutex devices_mutex;
std::map<int, Context::Device> devices;

// A kernel launched on the default stream of the wrong device would meet foreign pointers and take
// the whole CUDA context down, so the guard is not taken on trust.
Context::Device& current_device(int index) {
  int current = -1;
  check(cudaGetDevice(&current), "find the current device");
  if (current != index) {
    throw std::logic_error("fastsparse: the operands are on cuda:" + std::to_string(index) +
                           ", but cuda:" + std::to_string(current) + " is current");
  }
  const std::scoped_lock lock(devices_mutex);
  return devices.try_emplace(index, index).first->second;
}

cudaStreamCaptureStatus capture_status(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "query the stream");
  return status;
}

bool is_capturing(cudaStream_t stream) {
  return capture_status(stream) != cudaStreamCaptureStatusNone;
}

}  // namespace

Context::Context(const char* operator_name, int device, cudaStream_t stream, Scratch& scratch,
                 const Tuning& tuning)
    : operator_name_(operator_name),
      device_(current_device(device)),
      stream_(stream),
      scratch_(scratch),
      tuning_(tuning) {}

int64_t Context::l2_bytes() const {
  return device_.l2_bytes;
}

FaultSink Context::faults() const {
  return device_.faults.sink(operator_name_);
}

void Context::fill_bytes(void* data, int byte, int64_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(data, byte, bytes, stream_), "fill memory");
}

void Context::raise_pending_fault() const {
  // The guilty kernel may still be running, and would report again once the record is free.
  if (device_.faults.has_fault()) finish();
}

void Context::finish() const {
  if (!is_capturing(stream_)) check(cudaStreamSynchronize(stream_), "finish the stream");
  device_.faults.raise_fault();
}

void Context::require_working() const {
  const cudaStreamCaptureStatus capture = capture_status(stream_);
  if (capture == cudaStreamCaptureStatusInvalidated) {
    check(cudaErrorStreamCaptureInvalidated, "allocate memory");
  }
  if (capture == cudaStreamCaptureStatusActive) return;  // a query would end the capture
  const cudaError_t status = cudaStreamQuery(stream_);
  if (status != cudaErrorNotReady) check(status, "allocate memory after an earlier error");
}

int64_t Context::read(const int64_t* number) const {
  if (is_capturing(stream_)) {
    throw std::runtime_error(std::string("fastsparse: ") + operator_name_ +
                             " needs a result on the host, so a CUDA graph cannot capture it; "
                             "call it before the capture");
  }
  int64_t value = 0;
  check(cudaMemcpyAsync(&value, number, sizeof(value), cudaMemcpyDeviceToHost, stream_),
        "read a result");
  finish();
  return value;
}

std::vector<int> used_devices() {
  const std::scoped_lock lock(devices_mutex);
  std::vector<int> indices;
  indices.reserve(devices.size());
  for (const auto& [index, device] : devices) indices.push_back(index);
  return indices;
}

void finish_device(int device) {
  FaultChannel& faults = current_device(device).faults;
  check(cudaDeviceSynchronize(), "finish the device's work");
  faults.raise_fault();
}

void finish_stream_by(std::chrono::steady_clock::time_point deadline, int device,
                      cudaStream_t stream) {
  FaultChannel& faults = current_device(device).faults;
  while (cudaStreamQuery(stream) == cudaErrorNotReady &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  faults.raise_fault();
}

}  // namespace fastsparse::cuda
