// The columns that some segments use.
#pragma once

#include <utility>
#include <vector>

#include "core/views.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// A workspace of one thread, as large as a row of the matrix.
struct ColumnSet {
  std::vector<uint32_t> columns;  // in no order
  std::vector<uint32_t> ranks;    // zero for any other column

  // Whether the segments are long, and read each column often. False, too, if one has its columns
  // out of order: taking them by column would then change the order of its additions.
  bool collect_if_shared(const Csr& csr, std::span<const Segment> segments) {
    constexpr int64_t kLeastLength = 24;
    constexpr int64_t kLeastReads = 4;
    int64_t num_entries = 0;
    for (const Segment& segment : segments) num_entries += segment.length;
    if (num_entries < kLeastLength * std::ssize(segments)) return false;

    for (const uint32_t column : columns) ranks[column] = 0;
    ranks.resize(csr.num_cols);
    const int64_t most = num_entries / kLeastReads;
    columns.resize(num_entries + 1);
    int64_t count = 0;
    bool ascend = true;
    csr.col.visit([&]<class Index>(const Index* col) {
      for (const Segment& segment : segments) {
        Index previous = 0;
        for (const Index column : std::span(col + segment.first_entry, segment.length)) {
          ascend &= std::exchange(previous, column) <= column;
          columns[count] = static_cast<uint32_t>(column);
          count += std::exchange(ranks[column], 1) ^ 1;
        }
        if (count > most) break;
      }
    });
    columns.resize(count);
    return ascend && count <= most;
  }
};

}  // namespace fastsparse::cpu::prepared
