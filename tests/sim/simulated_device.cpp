#include "simulated_device.h"

namespace fastsparse::test {

SimulatedDevice::~SimulatedDevice() {
  for (void* data : allocations_) sim::release(data);
}

void* SimulatedDevice::allocate_bytes(int64_t bytes) {
  return allocations_.emplace_back(sim::allocate(stream.device, bytes));
}

void SimulatedDevice::queue(const Problem& problem) {
  with_context([&](cuda::Context& context) {
    std::visit([&](const auto& alternative) { cuda::run(context, alternative); }, problem);
  });
}

void SimulatedDevice::run(const Problem& problem) {
  queue(problem);
  with_context([](const cuda::Context& context) { context.finish(); });
}

std::vector<std::string> test_device_names() {
  return {"forward", "backward_cramped"};
}

// Both are GPU 2, while GPU 0 is current. A cramped one sorts, pads, tiles and joins in two steps
// even on the small inputs of the tests.
std::unique_ptr<TestDevice> open_test_device(const std::string& name) {
  auto device = std::make_unique<SimulatedDevice>(2);
  if (name == "backward_cramped") {
    device->settings.order = sim::Order::kBackward;
    device->tuning = {.l2_percent = 2,
                      .narrowest_tile = 16,
                      .reuse = 1,
                      .entries_per_group = 1,
                      .piece_steps = 2,
                      .most_slots = 256,
                      .warps_per_block = 1,
                      .narrow_scatter = 0,
                      .small_scatter = 0};
  }
  return device;
}

}  // namespace fastsparse::test
