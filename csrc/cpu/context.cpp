#include "cpu/context.h"

namespace fastsparse::cpu {

void FaultLog::report(const Fault& fault) {
  const std::scoped_lock lock(mutex_);
  if (!first_ || fault.position < first_->position) first_ = fault;
}

void FaultLog::raise_if_any(const char* operator_name) const {
  if (first_) raise(operator_name, *first_);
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
