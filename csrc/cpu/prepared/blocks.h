// Cuts the columns of a panel into blocks, where its segments share enough of them.
#pragma once

#include <vector>

#include "core/views.h"
#include "cpu/prepared/column_set.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// The blocks of one panel. Their offsets count from the start of these arrays.
struct Blocks {
  std::vector<Block> blocks;
  std::vector<uint32_t> columns;
  std::vector<Run> runs;
  std::vector<uint8_t> slots;
};

// Empty unless blocks will pay. `used` has collected the columns of these segments.
Blocks cut_into_blocks(const Csr& csr, std::span<const Segment> segments, ColumnSet& used);

}  // namespace fastsparse::cpu::prepared
