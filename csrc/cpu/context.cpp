#include "cpu/context.h"

namespace fastsparse::cpu {

void FaultLog::report(const Fault& fault) {
  const std::scoped_lock lock(mutex_);
  if (!first_ || fault.position < first_->position) first_ = fault;
}

void FaultLog::raise_if_any(const char* operator_name) const {
  if (first_) raise(operator_name, *first_);
}

// Each thread gets the same number of tasks. Long work gets several, since equal shares of it do
// not take equal time. Short work does not, as a task taken over finds its data in another core.
int64_t Context::num_tasks_for(int64_t work) const {
  const int64_t num_workers = clamped<int64_t>(work / (kGrain / 2), 1, threads_.count);
  if (num_workers == 1) return 1;
  return num_workers * clamped<int64_t>(work / num_workers / (8 * kGrain), 1, 16);
}

Context::Shares::Shares(int64_t num_tasks, int num_workers) : shares_(num_workers) {
  for (int worker = 0; worker < num_workers; ++worker) {
    Share& share = shares_[worker];
    share.front = num_tasks * worker / num_workers;
    share.back.store(num_tasks * (worker + 1) / num_workers, std::memory_order_relaxed);
    share.unclaimed.store(share.back - share.front, std::memory_order_relaxed);
  }
}

// A worker takes its own tasks from the front and other workers' tasks from the back.
bool Context::Shares::claim(int worker, int64_t& task) {
  for (size_t step = 0; step < shares_.size(); ++step) {
    Share& share = shares_[(worker + step) % shares_.size()];
    if (share.unclaimed.load(std::memory_order_relaxed) > 0 && share.unclaimed.fetch_sub(1) > 0) {
      task = step == 0 ? share.front++ : --share.back;
      return true;
    }
  }
  return false;
}

}  // namespace fastsparse::cpu
