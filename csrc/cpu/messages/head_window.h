// What the inner loops of a HeadWalk see. They pass their results to each other in panels: one
// accumulator for each head and entry of a window, which stay in L1.
#pragma once

#include <cstdint>

#include "core/views.h"
#include "cpu/prefetch.h"

namespace fastsparse::cpu {

inline constexpr int64_t kPanelHeads = 4;
inline constexpr int64_t kPanelEntries = 256;
// Loops work on whole registers, and so run past the last entry of a head.
inline constexpr int64_t kPanelStride = kPanelEntries + 16;

// A few heads of some consecutive rows, or of part of one row. Its indices have been checked.
struct HeadWindow {
  int64_t first_row = 0;
  int64_t num_rows = 0;
  int64_t first_entry = 0;
  int64_t num_entries = 0;
  int64_t first_head = 0;
  int64_t num_heads = 0;
  const int32_t* bounds = nullptr;  // num_rows + 1 offsets from the first entry
  const int64_t* row = nullptr;     // of each entry; like `col`, it goes on with valid indices
  const int64_t* col = nullptr;
};

// The operand whose rows the columns select.
struct Gathered {
  DenseInput rows;
  int64_t width = 0;
  Prefetching prefetching;
};

// Where a window's rows go. Row 0 is the first of the window, and slice 0 the first of all heads.
struct WindowOutput {
  DenseOutput rows;
  bool holds_accumulators = false;
};

}  // namespace fastsparse::cpu
