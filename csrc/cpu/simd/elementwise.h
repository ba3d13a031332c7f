// Loops over contiguous runs.
#pragma once

#include "cpu/simd/exp.h"
#include "cpu/simd/pack.h"
#include "cpu/window.h"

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

template <class Index>
FS_INLINE bool copy_typed_indices(const Index* indices, int64_t count, int64_t bound,
                                  int64_t* out) {
  // The sign bit survives only if every index is neither negative nor at or past the bound.
  uint64_t valid = ~uint64_t{0};
  for (int64_t position = 0; position < count; ++position) {
    const auto index = static_cast<uint64_t>(int64_t{indices[position]});
    valid &= ~index & (index - static_cast<uint64_t>(bound));
    out[position] = indices[position];
  }
  return (valid >> 63) != 0;
}

inline bool copy_indices(const IndexArray& indices, int64_t first, int64_t count, int64_t bound,
                         int64_t* out) {
  return indices.is_64_bit ? copy_typed_indices(static_cast<const int64_t*>(indices.data) + first,
                                                count, bound, out)
                           : copy_typed_indices(static_cast<const int32_t*>(indices.data) + first,
                                                count, bound, out);
}

}  // namespace fastsparse::cpu::FS_ISA
