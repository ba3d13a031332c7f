#include "cpu/prepared/blocks.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace fastsparse::cpu::prepared {
namespace {

// Blocks pay for fetching a sum if this many entries are then added to it.
constexpr int64_t kLeastRun = 8;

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
  out.blocks.push_back({{first, count},
                        {first_run, static_cast<uint32_t>(runs.size())},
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

Blocks cut_into_blocks(const Csr& csr, std::span<const Segment> segments, ColumnSet& used) {
  Blocks out{.columns = used.columns};
  std::ranges::sort(out.columns);
  const auto num_used = static_cast<uint32_t>(out.columns.size());
  for (uint32_t rank = 0; rank < num_used; ++rank) used.ranks[out.columns[rank]] = rank;
  std::vector<Segment> left(segments.begin(), segments.end());
  csr.col.visit([&](const auto* col) {
    for (uint32_t first = 0; first < num_used; first += kBlockColumns) {
      add_block(col, used.ranks.data(), left, first,
                lesser<uint32_t>(kBlockColumns, num_used - first), out);
    }
  });
  if (std::ssize(out.slots) < kLeastRun * std::ssize(out.runs)) return {};
  return out;
}

}  // namespace fastsparse::cpu::prepared
