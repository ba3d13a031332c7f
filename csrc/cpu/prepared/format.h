// The prepared form of a pattern: a private copy of its indices, checked once, in the order in
// which a product does best to visit them. It holds no values. Each run of entries is also a run in
// the original order, so a product reads the caller's values where they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/inline.h"

namespace fastsparse::cpu::prepared {

// A row, or a part of one that is too long for a window. Parts are cut and joined as for compressed
// rows, and every sum runs in the order of its entries, so both forms give the same bits,
// apart from those that tell one NaN from another.
struct Segment {
  uint32_t first_entry;
  uint32_t length;
  uint32_t target;  // the number of the row or the part
};

// A stretch of one of the form's arrays.
struct Range {
  uint32_t first = 0;
  uint32_t count = 0;
};

template <class T>
FS_INLINE std::span<const T> slice(std::span<const T> array, Range range) {
  return array.subspan(range.first, range.count);
}

// What a kernel takes at a time: either consecutive rows or some segments. Segments that share many
// columns are described a second time, as bundles or as blocks, for kernels that can use those.
struct Panel {
  Range rows;
  uint32_t first_entry = 0;  // of the rows
  Range segments;
  Range columns;  // of each row or segment in turn
  Range bundles;
  Range blocks;
  uint32_t work_before = 0;  // in the panels ahead of it
  bool holds_parts = false;

  int64_t work() const { return work_of(rows.count + segments.count, columns.count); }

  // Writing a row costs as much as reading two.
  static int64_t work_of(int64_t num_rows, int64_t num_entries) {
    return 2 * num_rows + num_entries;
  }
};

inline constexpr int64_t kMostPanelRows = 256;

// kBundleSegments consecutive segments, which are summed together over the union of their columns.
struct Bundle {
  Range columns;        // in `bundle_columns`
  uint32_t first_mask;  // for each segment in turn, a bit for each column that says if it has it
};

inline constexpr int kBundleSegments = 3;
inline constexpr int64_t kMaskBits = 16;
inline constexpr int64_t kMostBundleColumns = 1792;

// Up to kBlockColumns of the columns that a panel uses. A tile of those rows of x stays in L1.
struct Block {
  Range columns;  // in `block_columns`
  Range runs;
  uint32_t first_slot;  // in `slots`, which says for each entry which of the columns it has
};

inline constexpr int64_t kBlockColumns = 96;
inline constexpr int64_t kBlockTileBytes = 256;

// The entries that one segment has in one block.
struct Run {
  uint32_t first_entry;
  uint16_t length;
  uint16_t segment;  // within the panel
};

// Parts are numbered in the order of their entries. Those of a piece are summed, and then the
// pieces.
struct Part {
  uint32_t row;
  bool starts_piece;
};

// Kernels read this many elements past the end of an array, for the sake of prefetching.
inline constexpr int64_t kPadding = 64;

// The contents of a form, in vectors while it is built and in spans afterwards.
template <template <class> class Array>
struct Contents {
  // Two ways through the whole pattern, of which one may be left out.
  Array<Panel> in_order;
  Array<Panel> reordered;
  int64_t least_reordered_bytes = 0;  // of x, where there are both

  Array<uint16_t> lengths;  // of the rows, for `in_order`
  Array<Segment> segments;
  Array<Part> parts;
  Array<Bundle> bundles;
  Array<uint32_t> bundle_columns;
  Array<uint16_t> masks;
  Array<Block> blocks;
  Array<uint32_t> block_columns;
  Array<Run> runs;
  Array<uint8_t> slots;
};

template <class T>
using View = std::span<const T>;

struct Form : Contents<View> {
  View<uint32_t> columns;
  int64_t num_rows = 0;
  int64_t num_cols = 0;
  int64_t num_entries = 0;
};

}  // namespace fastsparse::cpu::prepared
