// One or two features leave most of a register empty, and a short row then costs less than the
// mispredicted branch at its end. So the lanes run along the entries: a window's terms are computed
// with no regard to rows, and each row then adds its terms a block at a time, under a mask.
#include "cpu/simd/narrow_sum.h"

#include <utility>

#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T, int kWidth>
class NarrowSum {
 public:
  static bool reduce(const ReduceWindow& window) {
    const int64_t count = window.bounds[window.num_rows];
    alignas(kCacheLine) Acc terms[kWindowEntries * kWidth + kBlock];
    if (window.col.data == nullptr) {
      weigh_consecutive(window, count, terms);
    } else if (!window.col.visit(
                   [&](const auto* col) { return weigh_gathered(window, col, count, terms); })) {
      return false;
    }
    add_rows(window, terms);
    return true;
  }

 private:
  using Acc = Accumulator<T>;
  using Terms = Pack<Acc, kFullPack<T>>;
  using Values = typename Terms::Values;
  static constexpr int kLanes = Terms::kSize;
  static constexpr int kEntries = kLanes / kWidth;
  // Rows of up to eight entries, which are most in a sparse graph, take the same instructions.
  static constexpr int kBlock = greater(8 * kWidth, kLanes);
  static constexpr int kPacks = kBlock / kLanes;
  // The features of an entry are moved as one word, if one holds them.
  static constexpr int kWordBytes = lesser<int>(kWidth * sizeof(T), 8);
  static constexpr int kEntryWords = kWidth * sizeof(T) / kWordBytes;
  using Word = std::conditional_t<kWordBytes == 2, uint16_t,
                                  std::conditional_t<kWordBytes == 4, float, double>>;
  template <int... kNumbers>
  using Sequence = std::integer_sequence<int, kNumbers...>;

  FS_INLINE static Word word_at(const T* row, int number) {
    Word word;
    __builtin_memcpy(&word, row + number, sizeof(word));
    return word;
  }

  template <class Index, int... kWord>
  FS_INLINE static Values gathered(const T* x, int64_t stride, const Index* col,
                                   Sequence<kWord...> /*words*/) {
    const Vector<Word, sizeof...(kWord)> words{
        word_at(x + col[kWord / kEntryWords] * stride, kWord % kEntryWords)...};
    return Pack<T, kLanes>::load(reinterpret_cast<const T*>(&words));
  }

  template <int... kLane>
  FS_INLINE static Values weighed(Values x, const Acc* weights, Sequence<kLane...> /*lanes*/) {
    const auto own = Pack<Acc, kEntries>::load(weights);
    return x * __builtin_shufflevector(own, own, (kLane / kWidth)...);
  }

  FS_INLINE static void store_terms(Values x, const Acc* weights, int64_t entry, Acc* terms) {
    Terms::store(terms + entry * kWidth,
                 weighed(x, weights + entry, std::make_integer_sequence<int, kLanes>()));
  }

  FS_INLINE static void weigh_consecutive(const ReduceWindow& window, int64_t count, Acc* terms) {
    const T* x = static_cast<const T*>(window.x) + window.first_entry * kWidth;
    const auto* weights = static_cast<const Acc*>(window.weights);
    int64_t entry = 0;
    for (; entry + kEntries <= count; entry += kEntries) {
      store_terms(Pack<T, kLanes>::load(x + entry * kWidth), weights, entry, terms);
    }
    for (int64_t i = entry * kWidth; i < count * kWidth; ++i) {
      terms[i] = weights[i / kWidth] * widen(x[i]);
    }
  }

  template <class Index>
  FS_INLINE static bool weigh_gathered(const ReduceWindow& window, const Index* col, int64_t count,
                                       Acc* terms) {
    const bool is_in_cache = window.prefetching.level == Prefetch::kNone;
    return is_in_cache && window.x_stride == kWidth
               ? weigh_gathered<Prefetch::kNone>(window, col, count, kWidth, terms)
               : weigh_gathered<Prefetch::kToL2>(window, col, count, window.x_stride, terms);
  }

  template <Prefetch kLevel, class Index>
  FS_INLINE static bool weigh_gathered(const ReduceWindow& window, const Index* col, int64_t count,
                                       int64_t stride, Acc* terms) {
    const T* x = static_cast<const T*>(window.x);
    const auto* weights = static_cast<const Acc*>(window.weights);
    const int64_t num_cols = window.num_cols;
    int64_t entry = 0;
    for (; entry + kEntries <= count; entry += kEntries) {
      // The processor's own prefetcher loses these two streams while the rows are added.
      prefetch(col + entry, kWindowEntries / 4 * sizeof(Index));
      prefetch(weights + entry, kWindowEntries / 4 * sizeof(Acc));
      FS_UNROLL
      for (int i = 0; i < kEntries; ++i) {
        if (!in_range(col[entry + i], num_cols)) [[unlikely]]
          return false;
        prefetch<kLevel>(x, times<int64_t>(col[entry + i + kLookahead], stride * sizeof(T)));
      }
      constexpr auto kWords = std::make_integer_sequence<int, kEntries * kEntryWords>();
      store_terms(gathered(x, stride, col + entry, kWords), weights, entry, terms);
    }
    for (int64_t i = entry * kWidth; i < count * kWidth; ++i) {
      if (!in_range(col[i / kWidth], num_cols)) return false;
      terms[i] = weights[i / kWidth] * widen(x[col[i / kWidth] * stride + i % kWidth]);
    }
    return true;
  }

  FS_INLINE static Vector<Acc, 2> sum_of(const Acc* terms, int32_t count) {
    Values sums[kPacks]{};
    for (; count > kBlock; count -= kBlock, terms += kBlock) {
      FS_UNROLL
      for (int pack = 0; pack < kPacks; ++pack) sums[pack] += Terms::load(terms + pack * kLanes);
    }
    Values total{};
    FS_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      const auto is_in_row = Terms::lane_numbers() + pack * kLanes < count;
      sums[pack] += is_in_row ? Terms::load(terms + pack * kLanes) : Values{};
      total = pack == 0 ? sums[0] : total + sums[pack];
    }
    const auto pair = folded<2, Acc, kLanes>(total);
    return kWidth == 2 ? pair : pair + Vector<Acc, 2>{pair[1], pair[0]};
  }

  FS_INLINE static void add_rows(const ReduceWindow& window, const Acc* terms) {
    const int32_t* bounds = window.bounds;
    if (window.states != nullptr) {
      const auto sum = sum_of(terms, bounds[1] * kWidth);
      __builtin_memcpy(window.states, &sum, kWidth * sizeof(Acc));
      return;
    }
    using Row = Pack<T, kWidth>;
    const bool divides = is_mean(window.output.reduction);
    const int64_t num_rows = window.num_rows;
    const int64_t stride = window.output.values.row_stride;
    T* out = static_cast<T*>(window.output.values.data) + window.output_offset;
    for (int64_t row = 0; row < num_rows; ++row, out += stride) {
      const int32_t count = bounds[row + 1] - bounds[row];
      auto sum = sum_of(terms + int64_t{bounds[row]} * kWidth, count * kWidth);
      if (divides) sum /= static_cast<Acc>(greater(count, 1));
      Row::store(out, typename Row::Values{sum[0], sum[1]});
    }
  }
};

}  // namespace

template <class T>
bool sum_narrow_rows(const ReduceWindow& window) {
  return window.width == 1 ? NarrowSum<T, 1>::reduce(window) : NarrowSum<T, 2>::reduce(window);
}

template bool sum_narrow_rows<float>(const ReduceWindow&);
template bool sum_narrow_rows<double>(const ReduceWindow&);
template bool sum_narrow_rows<Half>(const ReduceWindow&);
template bool sum_narrow_rows<BFloat16>(const ReduceWindow&);

}  // namespace fastsparse::cpu::FS_ISA
