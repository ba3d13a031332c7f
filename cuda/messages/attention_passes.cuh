// The three passes of attention: the result, and its gradient along the rows and the columns. All
// lanes of a group hold the same scores and weights, and each accumulates its own pack.
#pragma once

#include <cmath>

#include "core/problems/attention.h"
#include "cuda/messages/head_packs.cuh"
#include "cuda/messages/head_walk.cuh"

namespace fastsparse::cuda::heads {

// own[row] . other[col[i]], which does not depend on which operand is which.
template <class T, int kPack, int kCount>
FS_DEVICE void dots(Team group, const Head<T, kPack>& own, int64_t row, const Head<T, kPack>& other,
                    const int64_t (&col)[kCount], Accumulator<T> (&products)[kCount]) {
#pragma unroll
  for (auto& product : products) product = 0;
#pragma unroll 1
  for (int64_t feature = int64_t{group.rank()} * kPack; feature < own.width;
       feature += int64_t{group.size()} * kPack) {
    Pack<T, kPack> right[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) right[i] = other.pack(col[i], feature);
    const Pack<T, kPack> left = own.pack(row, feature);  // from L1 after the first batch
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int k = 0; k < kPack; ++k) products[i] += widen(left[k]) * widen(right[i][k]);
    }
  }
#pragma unroll 1
  for (int distance = 1; distance < group.size(); distance *= 2) {
#pragma unroll
    for (auto& product : products) product += exchange(product, distance);
  }
}

// `own` and `other` are q and k, or k and q.
template <class T, int kPack>
FS_DEVICE void logits_of(const AttentionInputs& inputs, const DenseInput& own,
                         const DenseInput& other, Team group, const Place& place,
                         const Batch& batch, Accumulator<T> (&logits)[kBatch]) {
  if (inputs.is_additive) {
    using Scores = Head<Accumulator<T>, 1>;
    const auto own_score = Scores(own, place.head, 1).pack(place.row, 0)[0];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      logits[i] = own_score + Scores(other, place.head, 1).pack(batch.col[i], 0)[0];
    }
  } else {
    dots(group, Head<T, kPack>(own, place.head, inputs.key_width), place.row,
         Head<T, kPack>(other, place.head, inputs.key_width), batch.col, logits);
  }
}

// Bit i says whether dropout keeps entry i of the batch. The branches stand outside the loops, so
// that the loads of `order` overlap, and then those of the mask.
FS_DEVICE unsigned kept_entries(const AttentionInputs& inputs, const IndexArray& order,
                                const Batch& batch, int64_t head) {
  const Dropout& dropout = inputs.dropout;
  if (!dropout.is_active()) return ~0U;
  int64_t elements[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) elements[i] = batch.first_entry + i;
  if (order.present()) {
#pragma unroll
    for (int64_t& element : elements) element = order[lesser(element, order.size - 1)];
  }
#pragma unroll
  for (int64_t& element : elements) element = plus(times(element, inputs.num_heads), head);

  unsigned kept = 0;
  if (dropout.seed != nullptr) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) kept |= unsigned{dropout.factor<float>(elements[i]) != 0} << i;
    return kept;
  }
  uint8_t flags[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    flags[i] = in_range(elements[i], dropout.mask_size) ? __ldg(dropout.mask + elements[i]) : 0;
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) kept |= unsigned{flags[i] != 0} << i;
  return kept;
}

template <class Acc>
FS_DEVICE Acc dropout_factor(const Dropout& dropout, unsigned kept, int i) {
  return (kept >> i & 1) != 0 ? static_cast<Acc>(dropout.gain) : 0;
}

template <class T, int kPack>
struct ForwardPass {
  using Acc = Accumulator<T>;

  // The sums are weighted by exp(score - max).
  struct State {
    FS_DEVICE void raise_max_to(Acc max) {
      const Acc factor = std::exp(statistics.max - max);
      statistics = {max, statistics.sum * factor};
      values.scale(factor);
    }

    FS_DEVICE void merge(const State& other) {
      raise_max_to(greater(statistics.max, other.statistics.max));
      const Acc factor = std::exp(other.statistics.max - statistics.max);
      statistics.sum += other.statistics.sum * factor;
      values.add(factor, other.values);
    }

    FS_DEVICE void poison() { statistics.sum = NAN; }

    ScoreStatistics<Acc> statistics;
    Sums<T, kPack> values;
  };

  FS_DEVICE void add(Team group, const Place& place, const Batch& batch, State& state) const {
    const AttentionInputs& inputs = problem.inputs;
    const Head<T, kPack> v(inputs.v, place.head, inputs.value_width);
    Pack<T, kPack> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) values[i] = v.pack(batch.col[i], place.feature);
    const unsigned kept = kept_entries(inputs, {}, batch, place.head);
    Acc scores[kBatch];
    logits_of<T, kPack>(inputs, inputs.q, inputs.k, group, place, batch, scores);
    Acc max = state.statistics.max;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      scores[i] = batch.col[i] == kNoIndex ? -static_cast<Acc>(INFINITY) : slopes.score(scores[i]);
      max = greater(max, scores[i]);
    }
    state.raise_max_to(max);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Acc power = std::exp(scores[i] - max);
      state.statistics.sum += power;
      state.values.add(power * dropout_factor<Acc>(inputs.dropout, kept, i), values[i]);
    }
  }

  FS_DEVICE void store(const Place& place, State state) const {
    const int64_t head_row = place.row * problem.inputs.num_heads + place.head;
    state.values.scale(state.statistics.inverse_sum());
    state.values.store(problem.out, head_row, problem.inputs.value_width, place.feature);
    if (place.feature > 0) return;
    static_cast<ScoreStatistics<Acc>*>(problem.statistics)[head_row] = state.statistics;
  }

  Attention problem;
  Slopes<Acc> slopes;
};

// Along the rows it yields the gradient of q, and along the columns those of k and v.
template <class T, int kPack, bool kAlongColumns>
struct GradientPass {
  using Acc = Accumulator<T>;

  struct State {
    FS_DEVICE void merge(const State& other) {
      keys.add(1, other.keys);
      if constexpr (kAlongColumns) values.add(1, other.values);
    }

    FS_DEVICE void poison() {
      keys.scale(NAN);
      if constexpr (kAlongColumns) values.scale(NAN);
    }

    Sums<T, kPack> keys;  // an additive score has only the first
    Sums<T, kAlongColumns ? kPack : 1> values;
  };

  FS_DEVICE void add(Team group, const Place& place, const Batch& batch, State& state) const {
    using Features = Head<T, kPack>;
    const AttentionInputs& inputs = problem.inputs;
    const DenseInput& other_keys = kAlongColumns ? inputs.q : inputs.k;
    const Features grad(problem.grad, place.head, inputs.value_width);
    const Features v(inputs.v, place.head, inputs.value_width);
    RowTerms<Acc> row[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t query = kAlongColumns ? batch.col[i] : place.row;
      row[i] = query == kNoIndex ? RowTerms<Acc>{} : terms[query * inputs.num_heads + place.head];
    }
    const unsigned kept =
        kept_entries(inputs, kAlongColumns ? problem.order : IndexArray{}, batch, place.head);
    Acc logits[kBatch];
    Acc products[kBatch];
    logits_of<T, kPack>(inputs, kAlongColumns ? inputs.k : inputs.q, other_keys, group, place,
                        batch, logits);
    dots(group, kAlongColumns ? v : grad, place.row, kAlongColumns ? grad : v, batch.col, products);

    Acc of_logits[kBatch];
    Acc of_values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Acc weight = std::exp(slopes.score(logits[i]) - row[i].max) * row[i].inverse_sum;
      const Acc factor = dropout_factor<Acc>(inputs.dropout, kept, i);
      const Acc of_logit =
          weight * (products[i] * factor - row[i].mean_gradient) * slopes.at(logits[i]);
      of_logits[i] = batch.col[i] == kNoIndex ? 0 : of_logit;
      of_values[i] = batch.col[i] == kNoIndex ? 0 : weight * factor;
    }

    // The products have brought these rows into L1.
    const auto add_rows = [&](auto& sums, const Features& rows, const Acc(&weights)[kBatch]) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) sums.add(weights[i], rows.pack(batch.col[i], place.feature));
    };
    if constexpr (kAlongColumns) add_rows(state.values, grad, of_values);
    if (inputs.is_additive) {
#pragma unroll
      for (const Acc of_logit : of_logits) state.keys.element[0] += of_logit;
    } else {
      add_rows(state.keys, Features(other_keys, place.head, inputs.key_width), of_logits);
    }
  }

  FS_DEVICE void store(const Place& place, const State& state) const {
    const AttentionInputs& inputs = problem.inputs;
    const int64_t head_row = place.row * inputs.num_heads + place.head;
    void* keys = kAlongColumns ? problem.grad_k : problem.grad_q;
    if (!inputs.is_additive) {
      state.keys.store(keys, head_row, inputs.key_width, place.feature);
    } else if (place.feature == 0) {
      static_cast<Acc*>(keys)[head_row] = state.keys.element[0];
    }
    if constexpr (kAlongColumns) {
      state.values.store(problem.grad_v, head_row, inputs.value_width, place.feature);
    }
  }

  AttentionGradient problem;
  Slopes<Acc> slopes;
  const RowTerms<Acc>* terms;
};

}  // namespace fastsparse::cuda::heads
