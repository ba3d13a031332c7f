// The inner loop of a g-SpMM. Which operands are present is decided by branches, each of
// which serves four registers and always goes the same way.
#include "cpu/messages/gspmm_window.h"
#include "cpu/simd/chains.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

using Target = GSpmm::Target;

// Four packs of a window's heads. Spare chains repeat the last pack.
struct Tile {
  int64_t head[kChains];
  int64_t feature[kChains];
  int64_t first_new_lane[kChains];  // the lanes before it belong to another chain too
};

FS_INLINE Tile tile_from(int64_t first_pack, const HeadWindow& window, int64_t width, int size) {
  const int64_t packs_per_head = ceil_div(width, size);
  const int64_t last_pack = window.num_heads * packs_per_head - 1;
  Tile tile{};
  for (int i = 0; i < kChains; ++i) {
    const int64_t pack = lesser(first_pack + i, last_pack);
    const int64_t start = pack % packs_per_head * size;
    tile.head[i] = window.first_head + pack / packs_per_head;
    tile.feature[i] = lesser(start, width - size);
    tile.first_new_lane[i] = pack == first_pack + i ? start - tile.feature[i] : size;
  }
  return tile;
}

// Where a tile's chains lie in a row of an operand.
struct Offsets {
  FS_INLINE Offsets(const Tile& tile, int64_t slice_stride) {
    for (int i = 0; i < kChains; ++i) of[i] = tile.head[i] * slice_stride + tile.feature[i];
  }

  int64_t of[kChains]{};
};

// The reader of a TermFormula, for one entry. Operands have adjacent heads, or share one.
template <class P>
struct EntryReader {
  using T = typename P::Element;
  using Block = Terms<typename P::Values, kChains>;

  FS_INLINE Block ones() const { return {{P::all(1), P::all(1), P::all(1), P::all(1)}}; }
  FS_INLINE Block zeros() const { return {}; }
  FS_INLINE Block row(const DenseInput& rows) const { return load(rows, at_row); }
  FS_INLINE Block column(const DenseInput& rows) const { return load(rows, at_column); }
  FS_INLINE Block edge(const DenseInput& rows) const { return load(rows, at_edge); }

  FS_INLINE Block load(const DenseInput& rows, int64_t index) const {
    const T* source = static_cast<const T*>(rows.data) + index * rows.row_stride;
    const Offsets& offsets = rows.slice_stride == 0 ? shared : adjacent;
    Block block;
    FS_UNROLL
    for (int i = 0; i < kChains; ++i) block.value[i] = P::load(source + offsets.of[i]);
    return block;
  }

  const Offsets& adjacent;
  const Offsets& shared;
  int64_t at_row;
  int64_t at_column;
  int64_t at_edge;
};

// The arrays whose rows an entry picks at random, and which are too large for the cache.
class Fetcher {
 public:
  FS_INLINE Fetcher(const GSpmm& problem, const GSpmmWindow& window, int64_t element_bytes) {
    const HeadWindow& heads = window.heads;
    const auto add = [&](const DenseInput& rows, const int64_t* index, Prefetching prefetching,
                         int64_t width, int64_t bytes) {
      if (rows.data == nullptr || prefetching.level == Prefetch::kNone) return;
      if (count_ > 0 && arrays_[count_ - 1].data == rows.data) return;
      arrays_[count_++] = {rows.data,
                           index + kEdgeLookahead,
                           rows.row_stride * bytes,
                           rows.offset(heads.first_head, 0) * bytes,
                           (rows.slice_stride == 0 ? 1 : heads.num_heads) * width * bytes,
                           prefetching.level};
    };
    const int64_t width = problem.width;
    add(problem.argument.column, heads.col, window.of_columns, width, element_bytes);
    add(problem.factors.column, heads.col, window.of_columns, width, element_bytes);
    add(problem.argument.edge, window.edge, window.of_edges, width, element_bytes);
    add(problem.factors.edge, window.edge, window.of_edges, width, element_bytes);
    if (problem.target == Target::kEdges && !window.streams) {
      add({problem.out, width, problem.num_heads * width}, window.edge, window.of_edges, width,
          element_bytes);
    }
    if (problem.entries.present()) {
      add({problem.weights, 1, problem.num_heads}, window.entry, {Prefetch::kToL1}, 1,
          greater<int64_t>(element_bytes, 4));
    }
  }

  // The first tile fetches all of the window's heads.
  FS_INLINE void stop() { count_ = 0; }

  FS_INLINE void fetch_ahead_of(int64_t entry) const {
    for (int i = 0; i < count_; ++i) {
      const Array& array = arrays_[i];
      prefetch_row(array.level, array.data, array.index[entry] * array.row_bytes + array.skipped,
                   array.bytes);
    }
  }

 private:
  struct Array {
    const void* data;
    const int64_t* index;
    int64_t row_bytes;
    int64_t skipped;
    int64_t bytes;
    Prefetch level;
  };

  Array arrays_[6]{};
  int count_ = 0;
};

template <class P>
class TileProduct {
 public:
  FS_INLINE TileProduct(const GSpmm& problem, const GSpmmWindow& window, const Tile& tile,
                        const Fetcher& fetcher)
      : formula_(problem.formula<Acc>()),
        window_(window),
        tile_(tile),
        adjacent_(tile, problem.width),
        shared_(tile, 0),
        fetcher_(fetcher),
        weights_(static_cast<const Acc*>(problem.weights)),
        num_heads_(problem.num_heads) {}

  FS_INLINE void sum_rows() const {
    const HeadWindow& heads = window_.heads;
    const DenseOutput& out = window_.rows.rows;
    for (int64_t row = 0; row < heads.num_rows; ++row) {
      Block sums{};
      for (int64_t entry = heads.bounds[row]; entry < heads.bounds[row + 1]; ++entry) {
        sums.combine(terms(entry), typename TermFormula<Acc>::Plus{});
      }
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) {
        const int64_t offset = row * out.row_stride + adjacent_.of[i];
        if (kIs16BitFloat<T> && !window_.rows.holds_accumulators) {
          P::store(static_cast<T*>(out.data) + offset, sums.value[i]);
        } else {
          Pack<Acc, P::kSize>::store(static_cast<Acc*>(out.data) + offset, sums.value[i]);
        }
      }
    }
  }

  FS_INLINE void write_edges(void* out, int64_t row_stride) const {
    for (int64_t entry = 0; entry < window_.heads.num_entries; ++entry) {
      const Block block = terms(entry);
      T* edge = static_cast<T*>(out) + window_.edge[entry] * row_stride;
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) {
        if (window_.streams) {
          P::stream(edge + adjacent_.of[i], block.value[i]);
        } else {
          P::store(edge + adjacent_.of[i], block.value[i]);
        }
      }
    }
  }

  FS_INLINE void add_to_weights(void* out) const {
    typename P::Integers is_new[kChains];
    for (int i = 0; i < kChains; ++i) {
      const auto first = static_cast<typename P::Integer>(tile_.first_new_lane[i]);
      is_new[i] = (P::lane_numbers() >= first) & (P::lane_numbers() < P::kSize);
    }
    for (int64_t entry = 0; entry < window_.heads.num_entries; ++entry) {
      Block block = terms(entry);
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) block.value[i] = is_new[i] ? block.value[i] : Values{};
      Acc sums[kChains];
      store_sums_of_lanes<P>(sums, block.value);
      Acc* of_entry = static_cast<Acc*>(out) + window_.entry[entry] * num_heads_;
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) of_entry[tile_.head[i]] += sums[i];
    }
  }

 private:
  using T = typename P::Element;
  using Acc = typename P::Acc;
  using Values = typename P::Values;
  using Block = Terms<Values, kChains>;

  FS_INLINE Block terms(int64_t entry) const {
    fetcher_.fetch_ahead_of(entry);
    const EntryReader<P> read{adjacent_, shared_, window_.heads.row[entry],
                              window_.heads.col[entry], window_.edge[entry]};
    Block block = formula_.unweighted(read);
    if (weights_ != nullptr) {
      const Acc* of_entry = weights_ + window_.entry[entry] * num_heads_;
      FS_UNROLL
      for (int i = 0; i < kChains; ++i) block.value[i] *= of_entry[tile_.head[i]];
    }
    formula_.activate(read, block);
    return block;
  }

  TermFormula<Acc> formula_;
  GSpmmWindow window_;
  Tile tile_;
  Offsets adjacent_;
  Offsets shared_;
  const Fetcher& fetcher_;
  const Acc* weights_;
  int64_t num_heads_;
};

template <class P>
[[gnu::noinline]] void product_with_pack(const GSpmm& problem, const GSpmmWindow& window) {
  Fetcher fetcher(problem, window, sizeof(typename P::Element));
  const int64_t num_packs = window.heads.num_heads * ceil_div(problem.width, P::kSize);
  for (int64_t first = 0; first < num_packs; first += kChains) {
    const TileProduct<P> product(problem, window,
                                 tile_from(first, window.heads, problem.width, P::kSize), fetcher);
    if (problem.target == Target::kRows) {
      product.sum_rows();
    } else if (problem.target == Target::kEdges) {
      product.write_edges(problem.out, problem.num_heads * problem.width);
    } else {
      product.add_to_weights(problem.out);
    }
    fetcher.stop();
  }
  if (window.streams) finish_streaming();
}

template <class T>
void gspmm(const GSpmm& problem, const GSpmmWindow& window) {
  visit_widest_pack<T>(problem.width, [&]<class P>() { product_with_pack<P>(problem, window); });
}

}  // namespace

// In the order of DType.
extern constinit const GSpmmFn kGSpmms[4]{gspmm<float>, gspmm<double>, gspmm<Half>,
                                          gspmm<BFloat16>};

}  // namespace fastsparse::cpu::FS_ISA
