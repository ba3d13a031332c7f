// From the longest segment down, each takes the two that are most like it, as judged by MinHash.
#include "cpu/prepared/bundles.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "core/arithmetic.h"

namespace fastsparse::cpu::prepared {
namespace {

constexpr int kBins = 64;
constexpr int kLeastEqualBins = kBins / 4;
constexpr size_t kMostRivals = 192;
constexpr uint32_t kLeastLength = 16;

using Members = std::array<Segment, kBundleSegments>;

// A column of a bundle costs what 7/4 entries do otherwise.
int64_t most_columns_for(const Members& members) {
  int64_t num_entries = 0;
  for (const Segment& member : members) num_entries += member.length;
  return lesser(num_entries * 4 / 7, kMostBundleColumns);
}

struct Candidate {
  std::array<uint8_t, kBins> bins;  // some bits of the least hash of a column in each
  uint32_t position;
};

// Returns false if a column repeats, as a bundle has one weight for each.
template <class Index>
bool fill_bins(std::span<const Index> columns, Candidate& candidate) {
  std::array<uint32_t, kBins> least{};
  least.fill(UINT32_MAX);
  bool repeats = false;
  Index previous = -1;
  for (const Index column : columns) {
    repeats |= std::exchange(previous, column) == column;
    const uint32_t hash = static_cast<uint32_t>(column) * 0x9e3779b1U;
    uint32_t& bin = least[hash / (UINT32_MAX / kBins + 1)];
    bin = lesser(bin, hash);
  }
  // An empty bin repeats the one before it, or short segments would all look alike.
  uint32_t hash = *std::ranges::min_element(least);
  for (int bin = 0; bin < kBins; ++bin) {
    hash = least[bin] == UINT32_MAX ? hash : least[bin];
    candidate.bins[bin] = static_cast<uint8_t>(hash >> 8);
  }
  return !repeats;
}

int equal_bins(const Candidate& a, const Candidate& b) {
  uint8_t count = 0;
  for (int bin = 0; bin < kBins; ++bin) count += a.bins[bin] == b.bins[bin] ? 1 : 0;
  return count;
}

// The places in `rivals` of the two most alike, the later one first, or nothing.
std::optional<std::array<int64_t, 2>> two_most_alike(const Candidate& leader,
                                                     std::span<const Candidate> rivals) {
  static_assert(kBundleSegments == 3);
  std::array<int64_t, 2> places{};
  std::array<int, 2> scores{};
  for (int64_t place = 0; place < std::ssize(rivals); ++place) {
    const int score = equal_bins(leader, rivals[place]);
    if (score <= scores[1]) continue;
    places[1] = place;
    scores[1] = score;
    if (score <= scores[0]) continue;
    std::swap(places[0], places[1]);
    std::swap(scores[0], scores[1]);
  }
  if (scores[1] < kLeastEqualBins) return std::nullopt;
  return std::array{greater(places[0], places[1]), lesser(places[0], places[1])};
}

// Merges the columns of the members, unless there are too many.
template <class Index>
bool add_bundle(const Index* col, const Members& members, Bundles& out) {
  const int64_t most = most_columns_for(members);
  std::array<uint32_t, kMostBundleColumns> columns;  // NOLINT(*-member-init): filled up to `count`
  std::array<std::array<uint16_t, kMostBundleColumns / kMaskBits>, kBundleSegments> masks{};
  std::array<uint32_t, kBundleSegments> taken{};
  int64_t count = 0;
  for (;; ++count) {
    std::array<uint32_t, kBundleSegments> next{};
    FS_UNROLL
    for (int i = 0; i < kBundleSegments; ++i) {
      next[i] = taken[i] < members[i].length ? col[members[i].first_entry + taken[i]] : UINT32_MAX;
    }
    const uint32_t column = lesser(next[0], lesser(next[1], next[2]));
    if (column == UINT32_MAX) break;
    if (count == most) return false;
    columns[count] = column;
    FS_UNROLL
    for (int i = 0; i < kBundleSegments; ++i) {
      const auto has_it = static_cast<uint32_t>(next[i] == column);
      masks[i][count / kMaskBits] |= has_it << (count % kMaskBits);
      taken[i] += has_it;
    }
  }
  out.bundles.push_back({{static_cast<uint32_t>(out.columns.size()), static_cast<uint32_t>(count)},
                         static_cast<uint32_t>(out.masks.size())});
  out.columns.insert(out.columns.end(), columns.data(), columns.data() + count);
  for (const auto& own : masks) {
    out.masks.insert(out.masks.end(), own.data(), own.data() + ceil_div(count, kMaskBits));
  }
  return true;
}

template <class Index>
std::vector<Candidate> candidates_among(const Index* col, std::span<const Segment> segments) {
  std::vector<uint32_t> longest_first(segments.size());
  std::iota(longest_first.begin(), longest_first.end(), 0);
  std::ranges::stable_sort(longest_first, std::greater{},
                           [&](uint32_t position) { return segments[position].length; });
  std::vector<Candidate> candidates;
  for (const uint32_t position : longest_first) {
    const Segment& segment = segments[position];
    if (segment.length < kLeastLength) break;
    Candidate candidate{.bins = {}, .position = position};
    if (fill_bins(std::span(col + segment.first_entry, segment.length), candidate))
      candidates.push_back(candidate);
  }
  return candidates;
}

}  // namespace

Bundles gather_into_bundles(const Csr& csr, std::span<Segment> segments) {
  Bundles out;
  std::vector<Segment> ordered;
  std::vector<bool> is_bundled(segments.size());
  csr.col.visit([&](const auto* col) {
    std::vector<Candidate> candidates = candidates_among(col, segments);
    for (std::span left(candidates); !left.empty();) {
      const Candidate& leader = left.front();
      left = left.subspan(1);
      const auto places = two_most_alike(leader, left.first(lesser(left.size(), kMostRivals)));
      if (!places) continue;
      const auto [later, earlier] = *places;
      const std::array positions{leader.position, left[earlier].position, left[later].position};
      const Members members{segments[positions[0]], segments[positions[1]], segments[positions[2]]};
      if (!add_bundle(col, members, out)) continue;
      ordered.insert(ordered.end(), members.begin(), members.end());
      for (const uint32_t position : positions) is_bundled[position] = true;
      // The two gaps are closed from the front, which is near.
      std::shift_right(left.begin() + earlier + 1, left.begin() + later + 1, 1);
      std::shift_right(left.begin(), left.begin() + earlier + 2, 2);
      left = left.subspan(2);
    }
  });
  for (size_t position = 0; position < segments.size(); ++position) {
    if (!is_bundled[position]) ordered.push_back(segments[position]);
  }
  std::ranges::copy(ordered, segments.begin());
  return out;
}

}  // namespace fastsparse::cpu::prepared
