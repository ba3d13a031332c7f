#pragma once

#include <string>
#include <vector>

#include "cuda/kernels.h"
#include "simulator.h"
#include "test_device.h"

namespace fastsparse::test {

class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : previous_(sim::exchange_device(device)) {}
  ~CurrentDevice() { sim::exchange_device(previous_); }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  int previous_;
};

// One simulated GPU, which is current only while it runs a problem.
class SimulatedDevice final : public TestDevice, public Scratch {
 public:
  explicit SimulatedDevice(int index) : stream{index} {}
  ~SimulatedDevice() override;
  SimulatedDevice(const SimulatedDevice&) = delete;
  SimulatedDevice& operator=(const SimulatedDevice&) = delete;

  void* allocate(int64_t bytes) override { return allocate_bytes(bytes); }
  void* allocate_bytes(int64_t bytes) override;

  void run(const Problem& problem) override;

  // Like `run`, but neither waits nor looks for a fault.
  void queue(const Problem& problem);

  template <class Action>
  decltype(auto) with_context(Action action) {
    const CurrentDevice current(stream.device);
    sim::settings() = settings;
    cuda::Context context("test", stream.device, &stream, *this, tuning);
    return action(context);
  }

  sim::Stream stream;
  sim::Settings settings;
  cuda::Tuning tuning;

 private:
  std::vector<void*> allocations_;
};

}  // namespace fastsparse::test
