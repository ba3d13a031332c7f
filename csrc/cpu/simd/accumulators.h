// The reducers of core/reducers.h, a pack at a time. `spill` leaves their scalar states.
#pragma once

#include "core/reducers.h"
#include "cpu/simd/exp.h"
#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

template <class P>
struct PackedSum {
  using Scalar = Sum<typename P::Element>;
  using Values = typename P::Values;
  static constexpr bool kIsSum = true;

  Values sum{};

  FS_INLINE void add(Values x, Values weight, int64_t /*tag*/) {
    sum = P::multiply_add(x, weight, sum);
  }
  FS_INLINE void merge(const PackedSum& other) { sum += other.sum; }

  // As a mean. The tile writes plain sums itself.
  FS_INLINE void store(int64_t count, const ReduceOutput& output, int64_t offset) const {
    P::store(static_cast<typename P::Element*>(output.values.data) + offset,
             sum / static_cast<typename P::Acc>(greater<int64_t>(count, 1)));
  }
};

// Starts from an infinity and takes only strict improvements. A lane that never improves holds
// nothing but NaN and that infinity; it is unresolved, and the plain kernel decides.
template <class P, bool kIsMax>
struct PackedExtremum {
  using Scalar = Extremum<typename P::Element, kIsMax>;
  using Values = typename P::Values;
  using Integers = typename P::Integers;
  static constexpr int kMostPacks = 4;
  static constexpr bool kIsSum = false;

  Values best = P::all(kIsMax ? -INFINITY : INFINITY);
  Integers tags = Integers{} - 1;

  FS_INLINE void add(Values x, Values weight, int64_t tag) {
    const Values value = x * weight;
    const Integers improves = kIsMax ? value > best : value < best;
    tags = improves ? Integers{} + static_cast<typename P::Integer>(tag) : tags;
    best = improves ? value : best;
  }

  FS_INLINE Integers unresolved() const { return tags; }

  FS_INLINE void store(int64_t count, const ReduceOutput& output, int64_t offset) const {
    const auto empty_tag = static_cast<typename P::Integer>(output.empty_tag);
    P::store(static_cast<typename P::Element*>(output.values.data) + offset,
             count == 0 ? Values{} : best);
    if (output.aux == nullptr) return;
    P::store_integers(static_cast<int64_t*>(output.aux) + offset,
                      count == 0 ? Integers{} + empty_tag : tags);
  }

  FS_INLINE typename Scalar::State spill(int lane) const { return {best[lane], tags[lane]}; }
};

template <class P>
using PackedMin = PackedExtremum<P, false>;
template <class P>
using PackedMax = PackedExtremum<P, true>;

template <class P>
struct PackedSoftmaxStats {
  using Scalar = SoftmaxStats<typename P::Element>;
  using Acc = typename P::Acc;
  using Values = typename P::Values;
  static constexpr int kMostPacks = 2;
  static constexpr bool kIsSum = false;

  Values max = P::all(-INFINITY);
  Values sum{};

  FS_INLINE void add(Values x, Values weight, int64_t /*tag*/) {
    const Values value = x * weight;
    const Values rise = value == max ? Values{} : value - max;
    const auto rises = rise > 0;
    const Values scale = exp_of_nonpositive<P>(rises ? -rise : rise);
    sum = rises ? sum * scale + 1 : sum + scale;
    max = rises ? value : max;
  }

  FS_INLINE typename P::Integers unresolved() const { return typename P::Integers{}; }

  FS_INLINE void store(int64_t /*count*/, const ReduceOutput& output, int64_t offset) const {
    P::store(static_cast<typename P::Element*>(output.values.data) + offset, max);
    Pack<Acc, P::kSize>::store(static_cast<Acc*>(output.aux) + offset, sum);
  }

  FS_INLINE typename Scalar::State spill(int lane) const { return {max[lane], sum[lane]}; }
};

}  // namespace fastsparse::cpu::FS_ISA
