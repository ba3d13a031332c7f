#include "cpu/messages/program_fetches.h"

#include <algorithm>
#include <bit>

namespace fastsparse::cpu {
namespace {

// The hardware follows a row that is longer.
constexpr int64_t kMostFetchedLines = 16;
// What a block's last step fetches needs time to arrive, so fetches run this much further ahead.
constexpr int64_t kSpareLines = 32;

// A burst of prefetches would stall until most had arrived, so each step takes a share of the lines
// that goes with its time.
int64_t share_of(const Step& step) {
  return step.is_flat || (step.length == 1 && step.columns == 0) ? 0 : step.cost;
}

}  // namespace

Fetch fetch_of(const Place& rows, int64_t row_bytes) {
  // Rows start at multiples of some power of two, so none starts later than this in its first line.
  const auto bits = reinterpret_cast<uintptr_t>(rows.data) | rows.stride | kCacheLine;
  const int64_t latest = kCacheLine - (int64_t{1} << std::countr_zero(bits));
  const int64_t lines = lesser(ceil_div(latest + row_bytes, kCacheLine), kMostFetchedLines);
  return {rows.data, rows.stride, staged_at(rows.access), static_cast<int32_t>(lines)};
}

std::vector<Fetch> share_out_fetches(std::vector<Fetch> wanted, std::span<Step> steps,
                                     int64_t block_size) {
  int64_t lines_left = 0;
  int64_t shares_left = 0;
  for (const Fetch& fetch : wanted) lines_left += fetch.num_lines;
  for (const Step& step : steps) shares_left += share_of(step);
  std::vector<Fetch> fetches;
  if (lines_left == 0) return fetches;
  const int64_t needed = block_size == 0 ? ceil_div(Prefetching{}.lines_in_flight, lines_left)
                                         : block_size + ceil_div(kSpareLines, lines_left);
  const int64_t distance = lesser(needed, kLookahead);
  fetches.reserve(lines_left);
  auto next = wanted.begin();
  for (Step& step : steps) {
    if (shares_left == 0) break;
    int64_t lines = (lines_left * share_of(step) + shares_left / 2) / shares_left;
    lines_left -= lines;
    shares_left -= share_of(step);
    step.fetches = fetches.data() + fetches.size();
    for (; lines > 0; ++step.num_fetches) {
      const auto taken =
          static_cast<int32_t>(std::min<int64_t>({lines, next->num_lines, Fetch::kMostLines}));
      fetches.push_back({next->data, next->stride, next->ahead + distance, taken});
      lines -= taken;
      next->data += taken * kCacheLine;
      next->num_lines -= taken;
      if (next->num_lines == 0) ++next;
    }
  }
  return fetches;
}

}  // namespace fastsparse::cpu
