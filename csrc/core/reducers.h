// The arithmetic of every reduction, one feature at a time. A reducer has a State and four steps:
//   empty()                   the state of no entries
//   add(state, value, tag)    takes in one entry; tags ascend from call to call
//   merge(state, other)       joins the states of two disjoint sets of entries
//   store(state, count, ...)  rounds once and writes the result
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "core/reduction.h"
#include "core/views.h"

namespace fastsparse {

struct ReduceOutput {
  Reduction reduction = Reduction::kSum;
  DenseOutput values;
  // A second result, strided like `values`: the int64 argmin or argmax for kMin and kMax, and
  // the sums of exp(x - max), as accumulators, for kSoftmaxStats. Null if no tags are wanted.
  void* aux = nullptr;
  int64_t empty_tag = 0;  // the tag written for a row without entries
};

template <class T>
FS_INLINE void store_value(const ReduceOutput& output, int64_t offset, Accumulator<T> value) {
  static_cast<T*>(output.values.data)[offset] = narrow<T>(value);
}

template <class T>
struct Sum {
  using Element = T;
  using Acc = Accumulator<T>;
  using State = Acc;

  FS_INLINE static State empty() { return 0; }
  FS_INLINE static void add(State& sum, Acc value, int64_t /*tag*/) { sum = plus(sum, value); }
  FS_INLINE static void merge(State& sum, const State& other) { sum = plus(sum, other); }

  FS_INLINE static void store(State sum, int64_t count, const ReduceOutput& output,
                              int64_t offset) {
    if (is_mean(output.reduction) && count > 1) {
      if constexpr (std::is_integral_v<T>) {
        if (output.reduction == Reduction::kFloorMean && sum % count < 0)
          sum = plus(sum, 1 - count);
      }
      sum /= static_cast<Acc>(count);
    }
    store_value<T>(output, offset, sum);
  }
};

template <class T>
struct Product {
  using Element = T;
  using Acc = Accumulator<T>;
  using State = Acc;

  FS_INLINE static State empty() { return 1; }
  FS_INLINE static void add(State& state, Acc value, int64_t /*tag*/) { merge(state, value); }
  FS_INLINE static void merge(State& state, const State& other) { state = times(state, other); }

  FS_INLINE static void store(State state, int64_t /*count*/, const ReduceOutput& output,
                              int64_t offset) {
    store_value<T>(output, offset, state);
  }
};

// Numbers beat NaN, the lowest tag wins a tie, and no entries give 0. There is no sentinel value,
// so infinities and the type's extremes are ordinary candidates.
template <class T, bool kIsMax>
struct Extremum {
  using Element = T;
  using Acc = Accumulator<T>;
  struct State {
    Acc value;
    int64_t tag;  // negative while empty
  };

  FS_INLINE static bool beats(Acc challenger, Acc holder) {
    const bool no_better = kIsMax ? challenger <= holder : challenger >= holder;
    return !no_better & !is_nan(challenger);
  }

  FS_INLINE static State empty() { return {0, -1}; }

  FS_INLINE static void add(State& best, Acc value, int64_t tag) {
    const bool wins = (best.tag < 0) | beats(value, best.value);
    best = {pick(wins, value, best.value), pick(wins, tag, best.tag)};
  }

  FS_INLINE static void merge(State& best, const State& other) {
    if (other.tag < 0) return;
    if (best.tag < 0 || beats(other.value, best.value) ||
        (other.tag < best.tag && !beats(best.value, other.value))) {
      best = other;
    }
  }

  FS_INLINE static void store(State best, int64_t /*count*/, const ReduceOutput& output,
                              int64_t offset) {
    store_value<T>(output, offset, best.value);
    if (output.aux == nullptr) return;
    static_cast<int64_t*>(output.aux)[offset] = best.tag < 0 ? output.empty_tag : best.tag;
  }
};

// The maximum and the sum of exp(x - maximum), in one pass.
template <class T>
struct SoftmaxStats {
  using Element = T;
  using Acc = Accumulator<T>;
  struct State {
    Acc max;
    Acc sum;
  };

  FS_INLINE static State empty() { return {-static_cast<Acc>(INFINITY), 0}; }
  FS_INLINE static void add(State& state, Acc value, int64_t /*tag*/) { merge(state, {value, 1}); }

  FS_INLINE static void merge(State& state, const State& other) {
    // Equal infinities must not be subtracted.
    const Acc rise = other.max == state.max ? 0 : other.max - state.max;
    const Acc scale = std::exp(-std::fabs(rise));
    state = rise > 0 ? State{other.max, state.sum * scale + other.sum}
                     : State{state.max, other.sum * scale + state.sum};
  }

  FS_INLINE static void store(State state, int64_t /*count*/, const ReduceOutput& output,
                              int64_t offset) {
    store_value<T>(output, offset, state.max);
    static_cast<Acc*>(output.aux)[offset] = state.sum;
  }
};

// Running mean and squared deviations (Welford), which do not cancel when the mean is large.
template <class T>
struct Deviation {
  using Element = T;
  using Acc = Accumulator<T>;
  struct State {
    Acc count;
    Acc mean;
    Acc squares;
  };

  FS_INLINE static State empty() { return {0, 0, 0}; }

  FS_INLINE static void add(State& state, Acc value, int64_t /*tag*/) {
    const Acc step = value - state.mean;
    state.count += 1;
    state.mean += step / state.count;
    state.squares += step * (value - state.mean);
  }

  FS_INLINE static void merge(State& state, const State& other) {
    if (other.count == 0) return;
    const Acc step = other.mean - state.mean;
    const Acc share = other.count / (state.count + other.count);
    state.squares += other.squares + state.count * share * step * step;
    state.mean += step * share;
    state.count += other.count;
  }

  FS_INLINE static void store(State state, int64_t count, const ReduceOutput& output,
                              int64_t offset) {
    const int64_t freedom = count - (output.reduction == Reduction::kStd ? 1 : 0);
    // torch_scatter's divisor, 1e-6 included.
    const Acc divisor = static_cast<Acc>(greater<int64_t>(freedom, 1)) + static_cast<Acc>(1e-6);
    store_value<T>(output, offset, std::sqrt(state.squares / divisor));
  }
};

// Calls `visitor.operator()<Reducer>()`. Callers have refused integers for the floating reductions.
template <class Visitor>
void visit_reducer(DType dtype, Reduction reduction, Visitor&& visitor) {
  visit_dtype(dtype, [&]<class T>() {
    switch (reduction) {
      case Reduction::kSum:
      case Reduction::kMean:
      case Reduction::kFloorMean:
        return visitor.template operator()<Sum<T>>();
      case Reduction::kProduct:
        return visitor.template operator()<Product<T>>();
      case Reduction::kMin:
        return visitor.template operator()<Extremum<T, false>>();
      case Reduction::kMax:
        return visitor.template operator()<Extremum<T, true>>();
      case Reduction::kSoftmaxStats:
        if constexpr (!std::is_integral_v<T>) visitor.template operator()<SoftmaxStats<T>>();
        return;
      case Reduction::kStd:
      case Reduction::kBiasedStd:
        if constexpr (!std::is_integral_v<T>) visitor.template operator()<Deviation<T>>();
        return;
    }
  });
}

}  // namespace fastsparse
