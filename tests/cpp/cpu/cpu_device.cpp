// Devices are named "<instruction set>_<threads>".
#include "cpu/instruction_set.h"
#include "plain_cpu.h"
#include "test_device.h"

namespace fastsparse::test {
namespace {

class CpuDevice final : public TestDevice {
 public:
  explicit CpuDevice(const std::string& name)
      : instruction_set_(name.substr(0, name.find('_'))),
        num_threads_(std::stoi(name.substr(name.find('_') + 1))) {}

  void* allocate(int64_t bytes) override { return memory_.allocate_bytes(bytes); }

  void run(const Problem& problem) override {
    cpu::use_instruction_set(instruction_set_);
    HeapScratch scratch(true);
    run_on_cpu(problem, num_threads_, scratch);
  }

 private:
  std::string instruction_set_;
  int num_threads_;
  HeapScratch memory_{true};
};

}  // namespace

std::vector<std::string> test_device_names() {
  std::vector<std::string> names;
  for (const std::string& set : cpu::supported_instruction_sets()) names.push_back(set + "_3");
  names.push_back(cpu::supported_instruction_sets().back() + "_1");
  return names;
}

std::unique_ptr<TestDevice> open_test_device(const std::string& name) {
  return std::make_unique<CpuDevice>(name);
}

}  // namespace fastsparse::test
