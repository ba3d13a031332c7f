#include "cuda/faults.cuh"

#include <atomic>

#include "cuda/status.h"

namespace fastsparse::cuda {
namespace {

// The driver zeroes one copy per device as it loads the module. A memset would become part of any
// graph under capture.
__device__ unsigned fault_claim = 0;

// Lets this thread allocate while a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "relax stream capture"); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace

FaultChannel::FaultChannel() {
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  check(cudaGetSymbolAddress(&memory, fault_claim), "load the kernels");
  claim_ = static_cast<unsigned*>(memory);
  check(cudaHostAlloc(&memory, sizeof(FaultRecord), cudaHostAllocPortable | cudaHostAllocMapped),
        "allocate the fault record");
  record_ = new (memory) FaultRecord{};
}

bool FaultChannel::has_fault() const {
  return std::atomic_ref(record_->published).load() != std::atomic_ref(record_->taken).load();
}

void FaultChannel::raise_fault() {
  const std::scoped_lock lock(mutex_);
  if (!has_fault()) return;
  const FaultRecord found = *record_;
  std::atomic_ref(record_->taken).store(found.published);
  raise(found.operator_name, found.fault);
}

}  // namespace fastsparse::cuda
