#include "cpu/sampling/numbering.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/sampling/prefetch.h"

namespace fastsparse::cpu {
namespace {

// Filling this many elements of the array costs about what hashing adds to one lookup.
constexpr int64_t kFilledPerLookup = 32;
constexpr size_t kLeastPart = 1 << 16;

}  // namespace

Numbering::Numbering(int64_t likely_bound, Ids seeds, Repeats repeats)
    : likely_bound_(likely_bound), nodes_(std::move(seeds)) {
  expect(size());
  make_room(direct_.empty() ? size() : 0);
  for (int64_t number = 0; number < size(); ++number) {
    const int64_t node = nodes_[number];
    if (repeats == Repeats::kLast || find(node) == kNoIndex) assign(node, number);
  }
}

void Numbering::expect(int64_t lookups) {
  const int64_t bound = likely_bound_;
  const bool pays = 0 < bound && bound / kFilledPerLookup < lookups;
  if (!direct_.empty() || !pays || needs_64_bits(bound) || needs_64_bits(bound + size())) return;
  direct_.assign(bound, kNoIndex);
  const std::vector<int32_t> numbers = empty_table();
  num_hashed_ = 0;
  rehash(0);
  for (const int32_t number : numbers) assign(nodes_[number], number);
}

// Whether a node is new is a toss-up, so each is written and only the count depends on that.
template <class PlaceOf>
void Numbering::add_each(std::span<int64_t> nodes, const PlaceOf& place_of) {
  int64_t count = size();
  nodes_.resize(count + nodes.size());
  int64_t* listed = nodes_.data();
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    const int64_t node = nodes[i];
    int32_t& place = place_of(node, nodes[lesser(i + kPrefetchDistance, std::ssize(nodes) - 1)]);
    const int64_t is_new = int64_t{place} >> 63;  // all ones, or none
    nodes[i] = place + (is_new & (count - kNoIndex));
    place = static_cast<int32_t>(nodes[i]);
    listed[count] = node;
    count -= is_new;
  }
  nodes_.resize(count);
}

void Numbering::add_all(std::span<int64_t> nodes) {
  if (nodes.empty()) return;
  expect(std::ssize(nodes));
  if (direct_.empty()) {
    // A part at a time, so that the table grows with the distinct nodes and not with the repeats.
    for (size_t part = 0; !nodes.empty(); nodes = nodes.subspan(part)) {
      part = lesser(nodes.size(), greater(kLeastPart, nodes_.size()));
      make_room(size() + static_cast<int64_t>(part) - 1);
      add_each(nodes.first(part), [this](int64_t node, int64_t later) -> int32_t& {
        prefetch(&slots_[home_of(later)]);
        return slots_[slot_of(node)];
      });
      num_hashed_ = size();
    }
  } else if (is_direct(std::ranges::max(nodes))) {
    add_each(nodes, [this](int64_t node, int64_t later) -> int32_t& {
      prefetch(&direct_[later]);
      return direct_[node];
    });
  } else {
    for (int64_t& node : nodes) node = add(node);
  }
}

void Numbering::rehash(int64_t count) {
  // The table fills to twice this before it grows again.
  if (needs_64_bits(2 * count + size())) {
    raise(ErrorKind::kValue, "sample", "a sample may hold about 2^29 nodes of one type");
  }
  const uint64_t capacity = std::bit_ceil(static_cast<uint64_t>(4 * count + 16));
  shift_ = 64 - std::countr_zero(capacity);
  const std::vector<int32_t> numbers = empty_table();
  slots_.assign(capacity, kNoIndex);
  for (const int32_t number : numbers) slots_[slot_of(nodes_[number])] = number;
}

std::vector<int32_t> Numbering::empty_table() {
  size_t count = 0;
  for (const int32_t number : slots_) {  // without a branch
    slots_[count] = number;
    count += number != kNoIndex ? 1 : 0;
  }
  slots_.resize(count);
  return std::exchange(slots_, {});
}

}  // namespace fastsparse::cpu
