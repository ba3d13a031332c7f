#include <cmath>

#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/pack.cuh"

namespace fastsparse::cuda {
namespace {

using Formula = SoftmaxStep::Formula;

template <class Acc>
FS_DEVICE Acc apply(Formula formula, Acc x, Acc y, Acc value, Acc sum) {
  switch (formula) {
    case Formula::kSoftmax:
      return std::exp(x - value) / sum;
    case Formula::kLogSoftmax:
      return (x - value) - std::log(sum);
    case Formula::kLogSumExp:
      return sum == 0 ? 0 : value + std::log(sum);
    case Formula::kSoftmaxGrad:
      return y * (x - value);
    case Formula::kLogSoftmaxGrad:
      return x - std::exp(y) * value;
    default:
      return x * y;
  }
}

// A plain load, since the output may be the same memory. An absent array reads as zeros.
template <class T, int kPack>
FS_DEVICE Pack<T, kPack> pack_at(const void* data, int64_t index) {
  return data == nullptr ? Pack<T, kPack>{} : static_cast<const Pack<T, kPack>*>(data)[index];
}

template <class T, int kPack>
__global__ void softmax_kernel(SoftmaxStep step, Box packs, FaultSink faults) {
  using Acc = Accumulator<T>;
  const int64_t index = thread_index();
  if (!packs.contains(index)) return;
  const Coordinates at = packs.coordinates(index);
  const auto x = pack_at<T, kPack>(step.x, index);
  const auto y = pack_at<T, kPack>(step.y, index);
  const int64_t group = step.index.present() ? step.index[at.row] : at.row;

  Pack<T, kPack> result{};
  if (!step.index.present() || in_range(group, step.num_groups)) {
    const int64_t in_group =
        (at.slice * step.num_groups + group) * (step.width / kPack) + at.column;
    const auto value = pack_at<T, kPack>(step.group_value, in_group);
    const auto sum = pack_at<Acc, kPack>(step.group_sum, in_group);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      result[i] = narrow<T>(apply(step.formula, widen(x[i]), widen(y[i]), widen(value[i]), sum[i]));
    }
  } else if (group != kNoIndex || !step.allows_gaps) {
    checked_index(step.index, at.row, step.num_groups, faults);
#pragma unroll
    for (int i = 0; i < kPack; ++i) result[i] = faulty_value<T>();
  }
  static_cast<Pack<T, kPack>*>(step.out)[index] = result;
}

template <class T, int kPack>
void launch_step(Context& context, const SoftmaxStep& step) {
  const Box packs(step.num_slices, step.num_entries, step.width / kPack);
  launch(context, softmax_kernel<T, kPack>, packs.threads(), step, packs, context.faults());
}

}  // namespace

void run(Context& context, const SoftmaxStep& problem) {
  const int access = widest_access(
      problem.width * element_bytes(problem.dtype), address_of(problem.x), address_of(problem.y),
      address_of(problem.group_value), address_of(problem.group_sum), address_of(problem.out));
  visit_floating(problem.dtype, [&]<class T>() {
    if (access == kWidestLoad) {
      launch_step<T, kFullPack<T>>(context, problem);
    } else {
      launch_step<T, 1>(context, problem);
    }
  });
}

}  // namespace fastsparse::cuda
