#include "cpu/prepared/blocks.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"

namespace fastsparse::cpu::prepared {
namespace {

// Blocks pay for copying a row of x if it is read this often, and for fetching a sum if this many
// entries are then added to it. Shorter segments seldom get there.
constexpr int64_t kLeastReads = 4;
constexpr int64_t kLeastRun = 6;
constexpr int64_t kLeastLength = 32;

// Lists the columns in use, and marks them in `ranks`. Returns false
// if some segment has its own out of order: its entries would then be added in another order.
template <class Index>
bool list_columns(const Index* col, std::span<const Segment> segments, uint32_t* ranks,
                  std::vector<uint32_t>& used) {
  bool ascend = true;
  for (const Segment& segment : segments) {
    Index previous = 0;
    for (const Index column : std::span(col + segment.first_entry, segment.length)) {
      ascend &= previous <= column;
      previous = column;
      if (std::exchange(ranks[column], 1) == 0) used.push_back(static_cast<uint32_t>(column));
    }
  }
  return ascend;
}

template <class Index>
void add_block(const Index* col, const uint32_t* ranks, std::vector<Segment>& left, uint32_t first,
               uint32_t count, Blocks& out) {
  const auto first_run = static_cast<uint32_t>(out.runs.size());
  const uint32_t last_column = out.columns[first + count - 1];
  for (size_t number = 0; number < left.size(); ++number) {
    Segment& rest = left[number];
    uint32_t length = 0;
    while (length < rest.length && col[rest.first_entry + length] <= int64_t{last_column}) ++length;
    if (length == 0) continue;
    out.runs.push_back(
        {rest.first_entry, static_cast<uint16_t>(length), static_cast<uint16_t>(number)});
    rest.first_entry += length;
    rest.length -= length;
  }
  const std::span runs = std::span(out.runs).subspan(first_run);
  std::ranges::stable_sort(runs, {}, &Run::length);
  out.blocks.push_back({first, count, first_run, static_cast<uint32_t>(runs.size()),
                        static_cast<uint32_t>(out.slots.size())});
  for (const Run& run : runs) {
    const size_t start = out.slots.size();
    out.slots.resize(start + run.length);
    for (uint32_t i = 0; i < run.length; ++i) {
      out.slots[start + i] = static_cast<uint8_t>(ranks[col[run.first_entry + i]] - first);
    }
  }
}

}  // namespace

Blocks cut_into_blocks(const Csr& csr, std::span<const Segment> segments,
                       std::vector<uint32_t>& ranks) {
  int64_t num_entries = 0;
  for (const Segment& segment : segments) num_entries += segment.length;
  Blocks out;
  if (num_entries < kLeastLength * std::ssize(segments)) return out;
  ranks.resize(csr.num_cols);
  csr.col.visit([&](const auto* col) {
    const bool ascend = list_columns(col, segments, ranks.data(), out.columns);
    const auto num_used = static_cast<uint32_t>(out.columns.size());
    if (!ascend || num_entries < kLeastReads * num_used) return;
    std::ranges::sort(out.columns);
    for (uint32_t rank = 0; rank < num_used; ++rank) ranks[out.columns[rank]] = rank;
    std::vector<Segment> left(segments.begin(), segments.end());
    out.slots.reserve(num_entries);
    for (uint32_t first = 0; first < num_used; first += kBlockColumns) {
      add_block(col, ranks.data(), left, first, lesser<uint32_t>(kBlockColumns, num_used - first),
                out);
    }
  });
  for (const uint32_t column : out.columns) ranks[column] = 0;
  if (out.blocks.empty() || num_entries < kLeastRun * std::ssize(out.runs)) return {};
  return out;
}

}  // namespace fastsparse::cpu::prepared
