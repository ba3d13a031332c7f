// The loops of attention that work on panels alone, with an entry in each lane.
#pragma once

#include <cmath>

#include "cpu/messages/attention_window.h"
#include "cpu/simd/deinterleave.h"
#include "cpu/simd/exp.h"

namespace fastsparse::cpu::FS_ISA {

template <class Acc, int kLanes>
FS_INLINE Acc max_of_lanes(Vector<Acc, kLanes> values) {
  if constexpr (kLanes == 2) {
    return greater(values[0], values[1]);
  } else {
    Vector<Acc, kLanes / 2> halves[2];
    __builtin_memcpy(halves, &values, sizeof(values));
    return max_of_lanes<Acc, kLanes / 2>(halves[0] > halves[1] ? halves[0] : halves[1]);
  }
}

// Turns four entries of four heads into four heads of four entries, or back.
template <class Four>
FS_INLINE void transpose(Four (&v)[4]) {
  const Four low[2] = {{v[0][0], v[1][0], v[0][1], v[1][1]}, {v[2][0], v[3][0], v[2][1], v[3][1]}};
  const Four high[2] = {{v[0][2], v[1][2], v[0][3], v[1][3]}, {v[2][2], v[3][2], v[2][3], v[3][3]}};
  v[0] = Four{low[0][0], low[0][1], low[1][0], low[1][1]};
  v[1] = Four{low[0][2], low[0][3], low[1][2], low[1][3]};
  v[2] = Four{high[0][0], high[0][1], high[1][0], high[1][1]};
  v[3] = Four{high[0][2], high[0][3], high[1][2], high[1][3]};
}

template <class Acc>
void attention_sums(const HeadWindow& shared_window, const DenseInput& own_rows,
                    const Gathered& other_rows, void* logits) {
  using Four = Pack<Acc, 4>;
  const HeadWindow window = shared_window;
  const DenseInput own = own_rows;
  const DenseInput other = other_rows.rows;
  const auto at = [&](const DenseInput& rows, int64_t head, int64_t row) {
    return static_cast<const Acc*>(rows.data) + rows.offset(window.first_head + head, row);
  };
  Acc* panel = static_cast<Acc*>(logits);
  if (window.num_heads < 4 || own.slice_stride != 1 || other.slice_stride != 1) {
    for (int64_t head = 0; head < window.num_heads; ++head) {
      for (int64_t entry = 0; entry < window.num_entries; ++entry) {
        panel[head * kPanelStride + entry] =
            *at(own, head, window.row[entry]) + *at(other, head, window.col[entry]);
      }
    }
    return;
  }
  for (int64_t entry = 0; entry < window.num_entries; entry += 4) {
    typename Four::Values sums[4];
    FS_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i] = Four::load(at(own, 0, window.row[entry + i])) +
                Four::load(at(other, 0, window.col[entry + i]));
    }
    transpose(sums);
    FS_UNROLL
    for (int head = 0; head < 4; ++head)
      Four::store(panel + head * kPanelStride + entry, sums[head]);
  }
}

template <class Acc>
void attention_unstage(const HeadWindow& window, const void* panel, const int64_t* entry,
                       int64_t stride, void* out) {
  using Four = Pack<Acc, 4>;
  const auto* from = static_cast<const Acc*>(panel);
  auto* to = static_cast<Acc*>(out);
  const int64_t count = window.num_entries;
  const int64_t in_fours = window.num_heads == 4 ? count / 4 * 4 : 0;
  for (int64_t first = 0; first < in_fours; first += 4) {
    typename Four::Values values[4];
    FS_UNROLL
    for (int head = 0; head < 4; ++head)
      values[head] = Four::load(from + head * kPanelStride + first);
    transpose(values);
    FS_UNROLL
    for (int i = 0; i < 4; ++i) Four::store(to + entry[first + i] * stride, values[i]);
  }
  for (int64_t head = 0; head < window.num_heads; ++head) {
    for (int64_t i = in_fours; i < count; ++i) {
      to[entry[i] * stride + head] = from[head * kPanelStride + i];
    }
  }
}

template <class Acc>
void attention_dropout(const HeadWindow& window, const AttentionInputs& inputs,
                       const IndexArray& order, void* factors) {
  const Dropout dropout = inputs.dropout;
  const int64_t count = window.num_entries;
  int64_t elements[kPanelEntries];
  for (int64_t i = 0; i < count; ++i) {
    const int64_t entry = order.present() ? order[window.first_entry + i] : window.first_entry + i;
    elements[i] = plus(times(entry, inputs.num_heads), window.first_head);
  }
  for (int64_t head = 0; head < window.num_heads; ++head) {
    Acc* out = static_cast<Acc*>(factors) + head * kPanelStride;
    for (int64_t i = 0; i < count; ++i) out[i] = dropout.factor<Acc>(plus(elements[i], head));
  }
}

// Registers start at the row's first entry, so the result does not depend on its place in the
// window. The weights that the last one spills over are those of later rows.
template <class Acc>
FS_INLINE ScoreStatistics<Acc> softmax_of_row(Slopes<Acc> slopes, int64_t begin, int64_t end,
                                              const Acc* logits, const Acc* factors, Acc* weights) {
  using P = Pack<Acc, kFullPack<Acc>>;
  using Values = typename P::Values;
  Values maxima = P::all(ScoreStatistics<Acc>::kNoScore);
  for (int64_t entry = begin; entry < end; entry += P::kSize) {
    const auto is_inside = P::lane_numbers() < static_cast<typename P::Integer>(end - entry);
    const Values scores = is_inside ? slopes.score(P::load(logits + entry)) : P::all(-INFINITY);
    maxima = scores > maxima ? scores : maxima;
    P::store(weights + entry, scores);
  }
  const Acc max = max_of_lanes<Acc, P::kLanes>(maxima);
  Values sums{};
  for (int64_t entry = begin; entry < end; entry += P::kSize) {
    const Values powers = exp_of_nonpositive<P>(P::load(weights + entry) - max);
    sums += powers;
    P::store(weights + entry, factors == nullptr ? powers : powers * P::load(factors + entry));
  }
  const ScoreStatistics<Acc> statistics{max, sum_of_lanes<Acc, P::kLanes>(sums)};
  const Acc inverse_sum = statistics.inverse_sum();
  for (int64_t entry = begin; entry < end; entry += P::kSize) {
    P::store(weights + entry, P::load(weights + entry) * inverse_sum);
  }
  return statistics;
}

template <class Acc>
void attention_softmax(const HeadWindow& shared_window, const AttentionInputs& inputs,
                       const void* logits, const void* factors, void* weights, void* statistics) {
  const HeadWindow window = shared_window;
  const Slopes<Acc> slopes = inputs.slopes<Acc>();
  auto* of_row = static_cast<ScoreStatistics<Acc>*>(statistics) + window.first_head;
  for (int64_t row = 0; row < window.num_rows; ++row) {
    for (int64_t head = 0; head < window.num_heads; ++head) {
      const int64_t offset = head * kPanelStride;
      of_row[row * inputs.num_heads + head] =
          softmax_of_row(slopes, window.bounds[row], window.bounds[row + 1],
                         static_cast<const Acc*>(logits) + offset,
                         factors == nullptr ? nullptr : static_cast<const Acc*>(factors) + offset,
                         static_cast<Acc*>(weights) + offset);
    }
  }
}

// The RowTerms of a register's worth of entries, field by field.
template <class P>
struct PackedTerms {
  using Values = typename P::Values;

  FS_INLINE explicit PackedTerms(const RowTerms<typename P::Acc>* terms) {
    Values parts[4];
    __builtin_memcpy(parts, terms, sizeof(parts));
    const Values even[2] = {evens<P>(parts[0], parts[1]), evens<P>(parts[2], parts[3])};
    max = evens<P>(even[0], even[1]);
    mean_gradient = odds<P>(even[0], even[1]);
    inverse_sum = evens<P>(odds<P>(parts[0], parts[1]), odds<P>(parts[2], parts[3]));
  }

  Values max;
  Values inverse_sum;
  Values mean_gradient;
};

template <class Acc>
void attention_softmax_gradient(const HeadWindow& window, const AttentionInputs& inputs,
                                const void* terms, const void* factors, void* logits,
                                void* products) {
  using P = Pack<Acc, kFullPack<Acc>>;
  using Values = typename P::Values;
  const Slopes<Acc> slopes = inputs.slopes<Acc>();
  const int64_t count = ceil_div(window.num_entries, P::kSize) * P::kSize;
  const int64_t all_heads = inputs.num_heads;
  RowTerms<Acc> staged[kPanelHeads][kPanelEntries];
  const auto* of_heads = static_cast<const RowTerms<Acc>*>(terms) + window.first_head;
  const int64_t num_heads = window.num_heads;
  for (int64_t entry = 0; entry < count; ++entry) {
    const RowTerms<Acc>* of_row = of_heads + window.col[entry] * all_heads;
    FS_UNROLL
    for (int head = 0; head < kPanelHeads; ++head) {
      if (head < num_heads) staged[head][entry] = of_row[head];
    }
  }
  for (int64_t head = 0; head < num_heads; ++head) {
    for (int64_t entry = 0; entry < count; entry += P::kSize) {
      const int64_t offset = head * kPanelStride + entry;
      Acc* logit_to_weight = static_cast<Acc*>(logits) + offset;
      Acc* product_to_gradient = static_cast<Acc*>(products) + offset;
      const PackedTerms<P> row(staged[head] + entry);
      const Values logit = P::load(logit_to_weight);
      const Values weight = exp_of_nonpositive<P>(slopes.score(logit) - row.max) * row.inverse_sum;
      const Values factor =
          factors == nullptr ? P::all(1) : P::load(static_cast<const Acc*>(factors) + offset);
      const Values excess = P::load(product_to_gradient) * factor - row.mean_gradient;
      P::store(logit_to_weight, weight * factor);
      P::store(product_to_gradient, weight * excess * slopes.at(logit));
    }
  }
}

}  // namespace fastsparse::cpu::FS_ISA
