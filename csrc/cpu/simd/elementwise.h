// Loops over contiguous runs.
#pragma once

#include "cpu/reduce/window.h"
#include "cpu/simd/exp.h"
#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

// Calls `step.operator()<Pack>(position)` on full packs, then on single elements.
template <class T, class Step>
FS_INLINE void for_each_pack(int64_t size, const Step& step) {
  int64_t position = 0;
  for (; position + kFullPack<T> <= size; position += kFullPack<T>) {
    step.template operator()<Pack<T, kFullPack<T>>>(position);
  }
  for (; position < size; ++position) step.template operator()<Pack<T, 1>>(position);
}

template <class T>
void widen_run(const void* values, int64_t count, void* accumulators) {
  using Acc = Accumulator<T>;
  for_each_pack<T>(count, [&]<class P>(int64_t position) {
    Pack<Acc, P::kSize>::store(static_cast<Acc*>(accumulators) + position,
                               P::load(static_cast<const T*>(values) + position));
  });
}

template <class P>
FS_INLINE typename P::Values softmax_formula(const SoftmaxRun& run, int64_t position) {
  using T = typename P::Element;
  using Acc = typename P::Acc;
  using Formula = SoftmaxStep::Formula;
  const auto load = [&](const void* data) {
    return P::load(static_cast<const T*>(data) + position);
  };
  const auto load_sum = [&] {
    return Pack<Acc, P::kSize>::load(static_cast<const Acc*>(run.sum) + position);
  };
  switch (run.formula) {
    case Formula::kSoftmax:
      return exp_of_nonpositive<P>(load(run.x) - load(run.value)) / load_sum();
    case Formula::kLogSoftmax:
      return load(run.x) - load(run.value) - load_sum();
    case Formula::kSoftmaxGrad:
      return load(run.y) * (load(run.x) - load(run.value));
    case Formula::kLogSoftmaxGrad:
      return load(run.x) - exp_of_nonpositive<P>(load(run.y)) * load(run.value);
    default:
      return load(run.x) * load(run.y);
  }
}

template <class T>
void softmax_run(const SoftmaxRun& shared_run) {
  const SoftmaxRun run = shared_run;
  for_each_pack<T>(run.size, [&]<class P>(int64_t position) {
    P::store(static_cast<T*>(run.out) + position, softmax_formula<P>(run, position));
  });
}

}  // namespace fastsparse::cpu::FS_ISA
