// The matrix products of a message program.
//
// A tile of the result stays in registers: kProductRows rows of one panel's columns. Each element
// is one chain of multiply-adds, in the order of the summed axis, so its bits do not depend on the
// tile that it falls into. The loops over that axis test at their end, or GCC spills the tile.
#include "cpu/simd/dot.h"
#include "cpu/simd/program_rows.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

// A tile takes three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelPacks = 4;
#else
constexpr int kPanelPacks = 2;
#endif
constexpr int64_t kPanelRowBytes = int64_t{kPanelPacks} * kRegisterBytes;

// The part of a matrix that stays in L2 while the runs pass by.
constexpr int64_t kGroupBytes = 128 << 10;
// The runs that are taken together.
constexpr int64_t kBatch = 16 * kProductRows;

// The addresses of a batch of a value's runs, which are the rows of a matrix, wherever they lie.
// Past the end of the batch the last one repeats, so that no tile is partial.
template <class T>
class Runs {
 public:
  FS_INLINE Runs(const Place& place, const Block& block, int64_t runs, int64_t length, Span batch) {
    const Rows<T> rows(place, block);
    const int64_t count = batch.size();
    if (runs == 1) {
      for (int64_t i = 0; i < count; ++i) at_[i] = rows[batch.begin + i];
    } else {
      for (int64_t i = 0, entry = batch.begin / runs, run = batch.begin % runs; i < count; ++i) {
        at_[i] = rows[entry] + run * length;
        if (++run < runs) continue;
        run = 0;
        ++entry;
      }
    }
    for (int64_t i = 0; i < kProductRows; ++i) at_[count + i] = at_[count - 1];
  }

  FS_INLINE T* const* from(int64_t run) const { return at_ + run; }
  FS_INLINE T* operator[](int64_t run) const { return at_[run]; }

 private:
  T* at_[kBatch + kProductRows];
};

// Spreads a step's fetches evenly over its tiles.
class TileFetcher {
 public:
  FS_INLINE TileFetcher(const Step& step, const Block& block, int64_t num_tiles)
      : fetch_(step, block),
        per_tile_(step.num_fetches > 0 ? block.size : 0),
        per_entry_(num_tiles) {}

  FS_INLINE void operator()() {
    for (credit_ += per_tile_; credit_ >= per_entry_; credit_ -= per_entry_) fetch_(entry_++);
  }

 private:
  Fetcher fetch_;
  int64_t per_tile_;
  int64_t per_entry_;
  int64_t credit_ = 0;
  int64_t entry_ = 0;
};

// A value that is the same at every entry may have a single row.
FS_INLINE int64_t num_runs(const Step& step, const Block& block) {
  return (step.out.stride == 0 ? 1 : block.size) * step.runs;
}

// Calls body<packs>(their columns) for groups of up to `most` panels that have as many packs each.
template <class T, int kPacks = kPanelPacks, class Body>
FS_INLINE void for_each_group(int64_t columns, int64_t most, const Body& body, int64_t first = 0) {
  constexpr int64_t kWidth = int64_t{kPacks} * kFullPack<T>;
  for (int64_t left = (columns - first + kFullPack<T> - 1) / kWidth; left > 0; left -= most) {
    const Span group{first, first + lesser(left, most) * kWidth};
    body.template operator()<kPacks>(group);
    first = group.end;
  }
  if constexpr (kPacks > 1) for_each_group<T, kPacks - 1>(columns, most, body, first);
}

// The last pack of all moves back to end with the columns, if there are enough of them.
template <class T, int kPacks>
FS_INLINE int64_t column_of(int pack, int64_t first, int64_t columns) {
  const int64_t column = first + int64_t{pack} * kFullPack<T>;
  return pack < kPacks - 1 ? column : lesser(column, greater<int64_t>(columns - kFullPack<T>, 0));
}

template <class T>
FS_INLINE int64_t num_groups(int64_t columns, int64_t most) {
  int64_t count = 0;
  for_each_group<T>(columns, most, [&]<int>(Span /*group*/) FS_INLINE_LAMBDA { ++count; });
  return count;
}

template <class T, int kRows, int kPacks>
struct Tile {
  using P = Full<T>;

  // Adds the outer product of factor(0), factor(1), ... and a row of a panel.
  template <class Factor>
  FS_INLINE void add(const Factor& factor, const T* panel_row) {
    typename P::Values packs[kPacks];
    FS_UNROLL
    for (int j = 0; j < kPacks; ++j) packs[j] = P::load(panel_row + j * P::kSize);
    FS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const auto factors = P::all(factor(i));
      FS_UNROLL
      for (int j = 0; j < kPacks; ++j) sums[i][j] = P::multiply_add(factors, packs[j], sums[i][j]);
    }
  }

  // Calls body(row, pack, its sums), row after row.
  template <class Body>
  FS_INLINE void for_each(const Body& body) {
    FS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      FS_UNROLL
      for (int j = 0; j < kPacks; ++j) body(i, j, sums[i][j]);
    }
  }

  typename P::Values sums[kRows][kPacks];
};

// A row that is narrower than a pack spills into the next, which is written later. The frame has
// room after the last.
template <class T, int kPacks, bool kAdds>
[[gnu::noinline]] void product_tiles(const Step& step, Span group, T* const* inputs,
                                     T* const* addends, T* const* outs) {
  using P = Full<T>;
  const int64_t depth = step.length;
  const int64_t columns = step.columns;
  const T* panel = reinterpret_cast<const T*>(step.inputs[1].data) + group.begin * depth;
  const T* rows[kProductRows];
  FS_UNROLL
  for (int i = 0; i < kProductRows; ++i) rows[i] = inputs[i];
  for (int64_t first = group.begin; first < group.end; first += kPacks * P::kSize) {
    Tile<T, kProductRows, kPacks> tile;
    tile.for_each([](int, int, auto& sums) FS_INLINE_LAMBDA { sums = P::all(0); });
    int64_t k = 0;
    do {
      tile.add([&](int i) FS_INLINE_LAMBDA { return rows[i][k]; }, panel);
      panel += kPacks * P::kSize;
    } while (++k < depth);
    FS_UNROLL
    for (int i = 0; i < kProductRows; ++i) {
      const T* addend = kAdds ? addends[i] : nullptr;
      T* out = outs[i];
      FS_UNROLL
      for (int j = 0; j < kPacks; ++j) {
        const int64_t at = column_of<T, kPacks>(j, first, columns);
        P::store(out + at, kAdds ? tile.sums[i][j] + P::load(addend + at) : tile.sums[i][j]);
      }
    }
  }
}

template <class T, bool kAdds>
void product(const Step& step, const Block& block) {
  const int64_t depth = step.length;
  const int64_t columns = step.columns;
  const int64_t count = num_runs(step, block);
  const int64_t most = greater<int64_t>(kGroupBytes / (depth * kPanelRowBytes), 1);
  TileFetcher fetch(step, block, num_groups<T>(columns, most) * ceil_div(count, kProductRows));
  for (int64_t begin = 0; begin < count; begin += kBatch) {
    const Span batch{begin, lesser(begin + kBatch, count)};
    const Runs<T> inputs(step.inputs[0], block, step.runs, depth, batch);
    const Runs<T> outs(step.out, block, step.runs, columns, batch);
    const Runs<T> addends(step.inputs[kAdds ? 2 : 0], block, step.runs, columns,
                          kAdds ? batch : Span{0, 1});
    for_each_group<T>(columns, most, [&]<int kPacks>(Span group) FS_INLINE_LAMBDA {
      for (int64_t run = 0; run < batch.size(); run += kProductRows) {
        fetch();
        product_tiles<T, kPacks, kAdds>(step, group, inputs.from(run),
                                        addends.from(kAdds ? run : 0), outs.from(run));
      }
    });
  }
}

// The lanes go along the summed axis, which fills a register. Four runs are taken at a time.
template <class T>
void dots(const Step& step, const Block& block) {
  using P = Full<T>;
  using Values = typename P::Values;
  const int64_t depth = step.length;
  const int64_t columns = step.columns;
  const int64_t count = num_runs(step, block);
  const int64_t whole = depth / P::kSize * P::kSize;
  const int64_t last = depth - P::kSize;
  const auto is_new = P::lane_numbers() >= static_cast<typename P::Integer>(whole - last);
  TileFetcher fetch(step, block, ceil_div(count, 4));
  for (int64_t begin = 0; begin < count; begin += kBatch) {
    const Span batch{begin, lesser(begin + kBatch, count)};
    const Runs<T> inputs(step.inputs[0], block, step.runs, depth, batch);
    const Runs<T> outs(step.out, block, step.runs, columns, batch);
    for (int64_t run = 0; run < batch.size(); run += 4) {
      fetch();
      const auto* weights = reinterpret_cast<const T*>(step.inputs[1].data);
      for (int64_t column = 0; column < columns; ++column, weights += depth) {
        Values sums[4] = {};
        const auto sum_with = [&](int i, int64_t at) FS_INLINE_LAMBDA {
          return P::multiply_add(P::load(inputs[run + i] + at), P::load(weights + at), sums[i]);
        };
        for (int64_t at = 0; at < whole; at += P::kSize) {
          FS_UNROLL
          for (int i = 0; i < 4; ++i) sums[i] = sum_with(i, at);
        }
        Vector<T, 4> quads[4];
        FS_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (whole < depth) sums[i] = is_new ? sum_with(i, last) : sums[i];
          quads[i] = folded<4, T, P::kLanes>(sums[i]);
        }
        const auto results = sums_of_lanes(quads);
        FS_UNROLL
        for (int i = 0; i < 4; ++i) outs[run + i][column] = results[i];
      }
    }
  }
}

template <class T, int kRows, int kPacks>
[[gnu::noinline]] void outer_tile(T* const* firsts, int64_t row, const T* panel, int64_t count,
                                  T* totals) {
  using P = Full<T>;
  Tile<T, kRows, kPacks> tile;
  const auto at = [&](int i, int j)
                      FS_INLINE_LAMBDA { return totals + (i * kPacks + j) * P::kSize; };
  tile.for_each([&](int i, int j, auto& sums) FS_INLINE_LAMBDA { sums = P::load(at(i, j)); });
  FS_UNROLL
  for (int64_t byte = 0; byte < kProductRows * kPacks * kRegisterBytes; byte += kCacheLine) {
    prefetch(at(kRows, 0), byte);  // the next tile
  }
  int64_t run = 0;
  do {
    const T* factors = firsts[run] + row;
    asm("" : "+r"(factors));  // or the compiler keeps an offset in a register for each of them
    tile.add([&](int i) FS_INLINE_LAMBDA { return factors[i]; }, panel);
    panel += kPacks * P::kSize;
  } while (++run < count);
  tile.for_each([&](int i, int j, auto& sums) FS_INLINE_LAMBDA { P::store(at(i, j), sums); });
}

// Rows whose distance is a power of two would evict each other from L1, so a panel is copied.
// The one after the next is fetched, as a long row of an operand has not been.
template <class T, int kPacks>
FS_INLINE void copy_panel(const Runs<T>& runs, int64_t count, int64_t columns, int64_t first,
                          T* panel) {
  using P = Full<T>;
  for (int64_t run = 0; run < count; ++run, panel += kPacks * P::kSize) {
    const T* row = runs[run];
    for (int64_t byte = 0; byte < int64_t{kPacks} * kRegisterBytes; byte += kCacheLine) {
      prefetch<Prefetch::kToL2>(row + first, 2 * kPanelRowBytes + byte);
    }
    if (kPacks == 1 && columns < P::kSize) {
      for (int lane = 0; lane < P::kSize; ++lane)
        panel[lane] = row[lesser<int64_t>(lane, columns - 1)];
      continue;
    }
    FS_UNROLL
    for (int j = 0; j < kPacks; ++j) {
      P::store(panel + j * P::kSize, P::load(row + column_of<T, kPacks>(j, first, columns)));
    }
  }
}

template <class T>
void outer(const Step& step, const Block& block) {
  const int64_t rows = step.length;
  const int64_t columns = step.columns;
  const int64_t count = block.size * step.runs;
  auto* matrix = reinterpret_cast<T*>(block.totals + step.state_offset);
  TileFetcher fetch(
      step, block,
      ceil_div(count, kBatch) * num_groups<T>(columns, 1) * ceil_div(rows, kProductRows));
  alignas(kCacheLine) T panel[kBatch * kPanelPacks * kFullPack<T>];
  for (int64_t begin = 0; begin < count; begin += kBatch) {
    const Span batch{begin, lesser(begin + kBatch, count)};
    const Runs<T> firsts(step.inputs[0], block, step.runs, rows, batch);
    const Runs<T> seconds(step.inputs[1], block, step.runs, columns, batch);
    for_each_group<T>(columns, 1, [&]<int kPacks>(Span group) FS_INLINE_LAMBDA {
      static constexpr decltype(&outer_tile<T, 1, kPacks>) kTiles[kProductRows] = {
          outer_tile<T, 1, kPacks>, outer_tile<T, 2, kPacks>, outer_tile<T, 3, kPacks>,
          outer_tile<T, 4, kPacks>, outer_tile<T, 5, kPacks>, outer_tile<T, 6, kPacks>};
      copy_panel<T, kPacks>(seconds, batch.size(), columns, group.begin, panel);
      for (int64_t row = 0, height = 0; row < rows; row += height) {
        // The last two tiles share their rows, as a low one waits for its own sums.
        const int64_t left = rows - row;
        height = left <= kProductRows ? left : lesser(kProductRows, (left + 1) / 2);
        fetch();
        kTiles[height - 1](firsts.from(0), row, panel, batch.size(),
                           matrix + group.begin * rows + row * kPacks * kFullPack<T>);
      }
    });
  }
}

template <class T>
constexpr ProductSteps kSteps{.panel_packs = kPanelPacks,
                              .product = {product<T, false>, product<T, true>},
                              .dots = dots<T>,
                              .outer = outer<T>};

}  // namespace

extern constinit const ProductSteps kProductSteps[] = {kSteps<float>, kSteps<double>};

}  // namespace fastsparse::cpu::FS_ISA
