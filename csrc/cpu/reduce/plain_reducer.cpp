#include "cpu/reduce/plain_reducer.h"

#include <algorithm>
#include <array>

namespace fastsparse::cpu {
namespace {

template <class Reducer>
struct Rows {
  using T = typename Reducer::Element;
  using State = typename Reducer::State;
  static constexpr int64_t kTileWidth = 256;

  static void clear(void* states, int64_t count) {
    std::fill_n(static_cast<State*>(states), count, Reducer::empty());
  }

  static void merge(void* states, const void* others, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Reducer::merge(static_cast<State*>(states)[i], static_cast<const State*>(others)[i]);
    }
  }

  [[gnu::noinline]] static void store(const void* states, int64_t width, int64_t num_entries,
                                      const ReduceOutput& shared_output, int64_t offset) {
    const ReduceOutput output = shared_output;
    for (int64_t k = 0; k < width; ++k) {
      Reducer::store(static_cast<const State*>(states)[k], num_entries, output, offset + k);
    }
  }

  static void reduce_window(const ReduceWindow& window) {
    std::array<State, kTileWidth> tile;
    for (int64_t row = 0; row < window.num_rows; ++row) {
      const int64_t offset = window.output_offset + row * window.output.values.row_stride;
      for (int64_t first = 0; first < window.width; first += kTileWidth) {
        const int64_t width = lesser(kTileWidth, window.width - first);
        State* states =
            window.states != nullptr ? static_cast<State*>(window.states) + first : tile.data();
        reduce_row(window, row, first, width, states);
        if (window.states != nullptr) continue;
        store(states, width, window.bounds[row + 1] - window.bounds[row], window.output,
              offset + first);
      }
    }
  }

  static void reduce_row(const ReduceWindow& window, int64_t row, int64_t first, int64_t width,
                         State* __restrict states) {
    const T* x = static_cast<const T*>(window.x) + first;
    const auto* col = static_cast<const int64_t*>(window.col.data);
    clear(states, width);
    for (int64_t entry = window.bounds[row]; entry < window.bounds[row + 1]; ++entry) {
      prefetch(x + col[entry + kLookahead / 2] * window.x_stride);
      const T* source = x + col[entry] * window.x_stride;
      const auto weight = static_cast<const Accumulator<T>*>(window.weights)[entry];
      const int64_t tag = window.tag(entry, col[entry]);
      for (int64_t k = 0; k < width; ++k) {
        Reducer::add(states[k], times(weight, widen(source[k])), tag);
      }
    }
  }
};

}  // namespace

PlainReducer PlainReducer::of(DType dtype, Reduction reduction) {
  PlainReducer reducer{};
  visit_reducer(dtype, reduction, [&]<class Reducer>() {
    using R = Rows<Reducer>;
    reducer = {sizeof(typename Reducer::State), R::clear, R::merge, R::store, R::reduce_window};
  });
  return reducer;
}

}  // namespace fastsparse::cpu
