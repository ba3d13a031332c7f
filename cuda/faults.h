// How a bad index travels from a kernel to the host without a trap or a synchronisation.
//
// Each device has one record in mapped host memory. Faults are numbered: the next one is always
// `taken + 1`, and the first thread to raise the device's `claim` to that number writes the record.
// The host frees the record by advancing `taken`, so nothing on the device is ever reset, and
// replayed CUDA graphs report like any other launch.
#pragma once

#include <cuda_runtime.h>

#include <mutex>

#include "core/fault.h"

namespace fastsparse::cuda {

struct FaultRecord {
  Fault fault;
  const char* operator_name;
  unsigned published;
  unsigned taken;
};

// What kernels pass to the checked reads of core/checked.h. The header faults.cuh defines `report`.
struct FaultSink {
  FaultRecord* record = nullptr;
  unsigned* claim = nullptr;
  const char* operator_name = nullptr;

  __device__ inline void report(const Fault& fault) const;
};

// The host's end of one device's record.
class FaultChannel {
 public:
  // For the current device. Legal while a stream is being captured.
  FaultChannel();

  FaultSink sink(const char* operator_name) const { return {record_, claim_, operator_name}; }

  bool has_fault() const;

  // Throws the recorded fault, if there is one, and makes room for the next.
  void raise_fault();

 private:
  FaultRecord* record_ = nullptr;  // never freed: captured graphs hold its address
  unsigned* claim_ = nullptr;
  std::mutex mutex_;
};

}  // namespace fastsparse::cuda
