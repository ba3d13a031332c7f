// The prepared form of a pattern: a private copy of its indices, checked once, in the order in
// which a product does best to visit them. It holds no values. Each run of entries is also a run in
// the original order, so a product reads the caller's values where they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fastsparse::cpu::prepared {

// A row, or a part of one that is too long for a window. Parts are cut and joined as for compressed
// rows, and every sum runs in the order of its entries, so both forms give the same bits.
struct Segment {
  uint32_t first_entry;
  uint32_t length;
  uint32_t target;  // the number of the row or the part
};

// One task: segments that are visited together.
struct Panel {
  uint32_t first_segment;
  uint32_t num_segments;
  uint32_t first_column;  // in `columns`, which lists those of every segment
  uint32_t num_entries;
  uint32_t first_block;
  uint32_t num_blocks;  // 0 unless its segments share many columns
  bool holds_parts;
};

inline constexpr int64_t kMostPanelSegments = 256;

// Up to kBlockColumns of the columns that a panel uses. A tile of those rows of x stays in L1.
struct Block {
  uint32_t first_column;  // in `block_columns`
  uint32_t num_columns;
  uint32_t first_run;
  uint32_t num_runs;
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

// Kernels read this many segments, columns and runs past the last, for the sake of prefetching.
inline constexpr int64_t kPadding = 64;

struct Form {
  int64_t num_rows = 0;
  int64_t num_cols = 0;
  int64_t num_entries = 0;
  bool is_clustered = false;  // else the rows are in their own order
  std::span<const Panel> panels;
  std::span<const Segment> segments;
  std::span<const uint32_t> columns;
  std::span<const Part> parts;
  std::span<const Block> blocks;
  std::span<const uint32_t> block_columns;
  std::span<const Run> runs;
  std::span<const uint8_t> slots;
};

}  // namespace fastsparse::cpu::prepared
