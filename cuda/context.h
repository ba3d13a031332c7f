#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <cstdint>
#include <vector>

#include "core/scratch.h"
#include "cuda/faults.h"
#include "cuda/tuning.h"

namespace fastsparse::cuda {

// What the launchers need of one operator call. Its device must be current for as long as it lives.
class Context {
 public:
  // `operator_name` is a string literal, and `stream` belongs to `device`.
  Context(const char* operator_name, int device, cudaStream_t stream, Scratch& scratch,
          const Tuning& tuning = {});

  const char* operator_name() const { return operator_name_; }
  cudaStream_t stream() const { return stream_; }
  Scratch& scratch() const { return scratch_; }
  const Tuning& tuning() const { return tuning_; }
  int64_t l2_bytes() const;
  FaultSink faults() const;

  void fill_bytes(void* data, int byte, int64_t bytes) const;

  // Throws a fault that earlier work on this device has recorded by now. Waits only if there is
  // one.
  void raise_pending_fault() const;

  // Waits for the stream and throws its fault. During graph capture nothing has run to wait for.
  void finish() const;

  // Throws if an earlier error has ended the device's context or the stream's capture.
  void require_working() const;

  // Finishes, and returns a number from device memory.
  int64_t read(const int64_t* number) const;

  struct Device;

 private:
  const char* operator_name_;
  Device& device_;
  cudaStream_t stream_;
  Scratch& scratch_;
  Tuning tuning_;
};

// The devices on which there has been a Context.
std::vector<int> used_devices();

// Waits for every stream of `device`, which must be current, and throws its fault.
void finish_device(int device);

// The same for one stream, which gets until `deadline` and may have failed.
void finish_stream_by(std::chrono::steady_clock::time_point deadline, int device,
                      cudaStream_t stream);

}  // namespace fastsparse::cuda
