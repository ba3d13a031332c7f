// A CPU context that needs no torch, for tests and benchmarks of the raw kernels.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <thread>
#include <vector>

#include "cpu/kernels.h"

namespace fastsparse::test {

class HeapScratch final : public Scratch {  // NOLINT(cppcoreguidelines-virtual-class-destructor)
 public:
  explicit HeapScratch(bool poisons) : poisons_(poisons) {}

  void* allocate_bytes(int64_t bytes) override {
    void* block = blocks_.emplace_back(::operator new(bytes, kAlignment)).get();
    if (poisons_) std::memset(block, 0xa5, bytes);
    return block;
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(void* block) const { ::operator delete(block, kAlignment); }
  };

  bool poisons_;
  std::vector<std::unique_ptr<void, Release>> blocks_;
};

inline cpu::Threads plain_threads(int count) {
  const auto run_workers = [](int num_workers, const cpu::Threads::Work& work) {
    std::vector<std::thread> threads;
    for (int worker = 1; worker < num_workers; ++worker) threads.emplace_back(work, worker);
    work(0);
    for (std::thread& thread : threads) thread.join();
  };
  return {count, run_workers};
}

inline void run_on_cpu(const Problem& problem, int num_threads, Scratch& scratch) {
  cpu::Context context("test", scratch, plain_threads(num_threads));
  std::visit([&](const auto& alternative) { cpu::run(context, alternative); }, problem);
}

}  // namespace fastsparse::test
