// The CPU library: it defines every schema, and runs the operators on CPU tensors.
#include "cpu/huge_pages.h"
#include "cpu/kernels.h"
#include "ops/backend.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const char* operator_name, Scratch& scratch)
      : context_(operator_name, scratch, torch_threads()) {}

  void run(const Problem& problem) override {
    std::visit([&](const auto& alternative) { cpu::run(context_, alternative); }, problem);
  }

  int64_t read(const int64_t* number) override { return *number; }

  void require_working() override {}

  void on_allocation(void* data, int64_t bytes) override { cpu::advise_huge_pages(data, bytes); }

 private:
  cpu::Context context_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(const char* operator_name, int32_t /*device_index*/,
                                      Scratch& scratch) {
  return std::make_unique<CpuBackend>(operator_name, scratch);
}

LibraryRole library_role() {
  return {.dispatch_key = "CPU", .defines_schemas = true};
}

}  // namespace fastsparse::ops
