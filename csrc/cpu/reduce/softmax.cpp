// Gathers the groups' statistics for a block of elements, then applies the formula to the block as
// one flat run. The vector loop is thus as fast for one feature as for many.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/checked.h"
#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/reduce/gather.h"

namespace fastsparse::cpu {
namespace {

using Formula = SoftmaxStep::Formula;

constexpr int64_t kBlockElements = 1024;
constexpr int64_t kWorkOfALog = 16;

template <class T>
class Step {
 public:
  Step(Context& context, const SoftmaxStep& step)
      : context_(context), step_(step), sums_(static_cast<const Acc*>(step.group_sum)) {}

  void run() {
    if (step_.width == 0) return;
    if (step_.formula == Formula::kLogSumExp) return finish_logsumexp();
    if (step_.formula == Formula::kLogSoftmax) take_logarithms();
    // Blocks start at fixed positions, so an element meets the same code on any number of threads.
    const int64_t block_rows = greater<int64_t>(kBlockElements / step_.width, 1);
    const int64_t num_blocks = ceil_div(step_.num_entries, block_rows);
    const auto apply_blocks = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t first = block % num_blocks * block_rows;
        const int64_t last = lesser(first + block_rows, step_.num_entries);
        for (int64_t feature = 0; feature < step_.width; feature += kBlockElements) {
          if (!apply_block(block / num_blocks, first, last, feature)) return;
        }
      }
    };
    context_.for_each_range(step_.num_slices * num_blocks,
                            lesser(block_rows, step_.num_entries) * step_.width, apply_blocks);
  }

 private:
  using Acc = Accumulator<T>;

  int64_t num_statistics() const { return step_.num_slices * step_.num_groups * step_.width; }

  void finish_logsumexp() {
    const auto* values = static_cast<const T*>(step_.group_value);
    context_.for_each_range(num_statistics(), kWorkOfALog, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        static_cast<T*>(step_.out)[i] =
            narrow<T>(sums_[i] == 0 ? 0 : widen(values[i]) + std::log(sums_[i]));
      }
    });
  }

  void take_logarithms() {
    Acc* logarithms = context_.scratch().allocate<Acc>(num_statistics());
    context_.for_each_range(num_statistics(), kWorkOfALog, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) logarithms[i] = std::log(sums_[i]);
    });
    sums_ = logarithms;
  }

  template <class Statistic>
  bool gather(const Statistic* statistics, int64_t slice, int64_t first, int64_t last,
              int64_t width, Statistic* out) const {
    const Gather problem{.index = step_.index,
                         .num_rows = step_.num_groups,
                         .allows_gaps = step_.allows_gaps,
                         .x = {statistics, step_.num_groups * step_.width, step_.width},
                         .out = {nullptr, 0, width},
                         .width = width,
                         .element_bytes = sizeof(Statistic)};
    return gather_rows(problem, slice, first, last, out, context_.faults());
  }

  // A block is several whole rows, or part of one wide row from `feature` on.
  bool apply_block(int64_t slice, int64_t first, int64_t last, int64_t feature) const {
    const int64_t width = lesser(kBlockElements, step_.width - feature);
    std::array<T, kBlockElements> values;
    std::array<Acc, kBlockElements> sums;
    if (step_.formula != Formula::kProduct) {
      const T* group_values = static_cast<const T*>(step_.group_value) + feature;
      if (!gather(group_values, slice, first, last, width, values.data())) return false;
      if (sums_ != nullptr) gather(sums_ + feature, slice, first, last, width, sums.data());
    }
    const int64_t offset = (slice * step_.num_entries + first) * step_.width + feature;
    T* out = static_cast<T*>(step_.out) + offset;
    const T* y = step_.y == nullptr ? nullptr : static_cast<const T*>(step_.y) + offset;
    simd_kernels()
        .of(step_.dtype)
        .softmax({step_.formula, (last - first) * width, static_cast<const T*>(step_.x) + offset, y,
                  values.data(), sums.data(), out});
    for (int64_t entry = first; step_.allows_gaps && entry < last; ++entry) {
      if (step_.index[entry] == kNoIndex) std::fill_n(out + (entry - first) * width, width, T{});
    }
    return true;
  }

  Context& context_;
  const SoftmaxStep& step_;
  const Acc* sums_;
};

}  // namespace

void run(Context& context, const SoftmaxStep& problem) {
  visit_floating(problem.dtype, [&]<class T>() { Step<T>(context, problem).run(); });
}

}  // namespace fastsparse::cpu
