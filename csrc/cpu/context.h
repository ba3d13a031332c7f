#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "core/fault.h"
#include "core/scratch.h"

namespace fastsparse::cpu {

// Keeps the fault at the lowest position, so that the message does not depend on thread timing.
class FaultLog {
 public:
  [[gnu::cold]] void report(const Fault& fault);
  void raise_if_any(const char* operator_name) const;

 private:
  std::mutex mutex_;
  std::optional<Fault> first_;
};

struct Threads {
  using Work = std::function<void(int worker)>;

  int count = 1;
  // Calls `work` once for each worker below `num_workers`, at the same time if it can.
  void (*run)(int num_workers, const Work& work) = nullptr;
};

// What a CPU kernel works with, for the length of one operator call.
class Context {
 public:
  // The least work, in elements touched, that repays waking another thread.
  static constexpr int64_t kGrain = 1 << 15;

  Context(const char* operator_name, Scratch& scratch, Threads threads)
      : operator_name_(operator_name), scratch_(scratch), threads_(threads) {}

  const char* operator_name() const { return operator_name_; }
  Scratch& scratch() const { return scratch_; }
  FaultLog& faults() { return faults_; }
  int num_threads() const { return threads_.count; }

  int64_t num_tasks_for(int64_t work) const;

  // Calls body(task, worker) for every task, then raises what they reported. A task must neither
  // throw nor take scratch memory.
  template <class Body>
  void for_each_task(int64_t num_tasks, const Body& body) {
    const auto num_workers = static_cast<int>(lesser<int64_t>(threads_.count, num_tasks));
    if (num_workers <= 1) {
      for (int64_t task = 0; task < num_tasks; ++task) body(task, 0);
    } else if (num_tasks == num_workers) {
      threads_.run(num_workers, [&](int worker) { body(worker, worker); });
    } else {
      // Workers start far apart and then help each other. A share thus stays in one core's cache
      // from call to call, and two threads seldom fault on the same huge page.
      Shares shares(num_tasks, num_workers);
      threads_.run(num_workers, [&](int worker) {
        for (int64_t task = 0; shares.claim(worker, task);) body(task, worker);
      });
    }
    faults_.raise_if_any(operator_name_);
  }

  // Calls body(begin, end) on ranges that together make up [0, size).
  template <class Body>
  void for_each_range(int64_t size, int64_t work_per_item, const Body& body) {
    if (size == 0) return;
    const int64_t step = ceil_div(size, num_tasks_for(size * work_per_item));
    for_each_task(ceil_div(size, step), [&](int64_t task, int /*worker*/) {
      body(task * step, lesser(size, (task + 1) * step));
    });
  }

 private:
  class Shares {
   public:
    Shares(int64_t num_tasks, int num_workers);
    bool claim(int worker, int64_t& task);

   private:
    struct alignas(64) Share {
      std::atomic<int64_t> unclaimed;
      std::atomic<int64_t> back;
      int64_t front;
    };
    std::vector<Share> shares_;
  };

  const char* operator_name_;
  Scratch& scratch_;
  Threads threads_;
  FaultLog faults_;
};

// Calls body(slice, first, last) on the part of each slice that the items [begin, end) cover, where
// a slice has `length` items. Stops when the body returns false.
template <class Body>
void for_each_slice_part(int64_t begin, int64_t end, int64_t length, const Body& body) {
  for (int64_t slice = begin / length; slice * length < end; ++slice) {
    const int64_t start = slice * length;
    if (!body(slice, greater<int64_t>(begin - start, 0), lesser(end - start, length))) return;
  }
}

}  // namespace fastsparse::cpu
