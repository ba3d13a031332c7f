#pragma once

#include <type_traits>

#include "core/reducers.h"
#include "cuda/pack.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {

template <class Reducer>
inline constexpr bool kIsTagged = requires(typename Reducer::State state) { state.tag; };

template <class Reducer>
inline constexpr bool kHasAux =
    kIsTagged<Reducer> || std::is_same_v<Reducer, SoftmaxStats<typename Reducer::Element>>;

// One lane's share of the reduction of one row: a reducer's state for each of kPack features.
template <class Reducer, int kPack>
struct RowState {
  using T = typename Reducer::Element;
  using Acc = typename Reducer::Acc;
  using Aux = std::conditional_t<kIsTagged<Reducer>, int64_t, Acc>;

  Pack<typename Reducer::State, kPack> features;

  FS_DEVICE static RowState empty() {
    RowState state;
#pragma unroll
    for (int i = 0; i < kPack; ++i) state.features[i] = Reducer::empty();
    return state;
  }

  FS_DEVICE void add(const Pack<T, kPack>& values, Acc weight, int64_t tag) {
#pragma unroll
    for (int i = 0; i < kPack; ++i) Reducer::add(features[i], times(weight, widen(values[i])), tag);
  }

  FS_DEVICE void merge(const RowState& other) {
#pragma unroll
    for (int i = 0; i < kPack; ++i) Reducer::merge(features[i], other.features[i]);
  }

  // Leaves the state of the whole team in its first group.
  FS_DEVICE void merge_groups(Team group, Team team) {
#pragma unroll 1
    for (int distance = group.size(); distance < team.size(); distance *= 2) {
      merge(exchange(*this, distance));
    }
  }

  // Replaces each tag by `names[tag]`.
  FS_DEVICE void rename_tags(const IndexArray& names) {
    if constexpr (kIsTagged<Reducer>) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (features[i].tag >= 0) features[i].tag = names[features[i].tag];
      }
    }
  }

  // What the reducer would write for a row of `count` entries, kept in registers.
  struct Result {
    Pack<T, kPack> values;
    Pack<Aux, kPack> aux;

    // `room` is the number of features from `offset` to the end of the row.
    FS_DEVICE void store(const ReduceOutput& output, int64_t offset, int64_t room,
                         bool as_pack) const {
      T* values_out = static_cast<T*>(output.values.data) + offset;
      const bool writes_aux = kHasAux<Reducer> && output.aux != nullptr;
      if (kPack == 1 || as_pack) {
        store_streaming(values_out, values);
        if (writes_aux) store_streaming(static_cast<Aux*>(output.aux) + offset, aux);
      } else {
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          if (i >= room) break;
          values_out[i] = values[i];
          if (writes_aux) static_cast<Aux*>(output.aux)[offset + i] = aux[i];
        }
      }
    }
  };

  FS_DEVICE Result result(const ReduceOutput& output, int64_t count, bool is_faulty) const {
    Result result{};
    const ReduceOutput registers{
        output.reduction, {result.values.element}, result.aux.element, output.empty_tag};
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      Reducer::store(features[i], count, registers, i);
      if (is_faulty) result.values[i] = faulty_value<T>();
    }
    return result;
  }
};

}  // namespace fastsparse::cuda
