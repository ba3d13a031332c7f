#include "cpu/sampling/numbering.h"

#include <bit>
#include <utility>

#include "cpu/sampling/prefetch.h"

namespace fastsparse::cpu {
namespace {

// Filling this many elements of the array costs about what hashing adds to one lookup.
constexpr int64_t kFilledPerLookup = 32;

}  // namespace

Numbering::Numbering(int64_t bound, Ids seeds, Repeats repeats)
    : bound_(bound), nodes_(std::move(seeds)) {
  expect(size());
  if (direct_.empty()) make_room(size());
  for (int64_t number = 0; number < size(); ++number) {
    const int64_t node = nodes_[number];
    if (repeats == Repeats::kLast || find(node) == kNoIndex) assign(node, number);
  }
}

void Numbering::expect(int64_t lookups) {
  const bool pays = 0 < bound_ && bound_ / kFilledPerLookup < lookups;
  if (!direct_.empty() || !pays || needs_64_bits(bound_) || needs_64_bits(bound_ + size())) return;
  direct_.assign(bound_, kNoIndex);
  for (const Slot& slot : std::exchange(slots_, {})) {
    if (slot.node != kNoIndex) assign(slot.node, slot.number);
  }
}

void Numbering::add_all(std::span<int64_t> nodes) {
  const int64_t count = std::ssize(nodes);
  expect(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t later = nodes[lesser(i + kPrefetchDistance, count - 1)];
    if (direct_.empty()) {
      prefetch(&slots_[home_of(later)]);
    } else {
      prefetch(&direct_[later]);
    }
    nodes[i] = add(nodes[i]);
  }
}

void Numbering::make_room(int64_t count) {
  const uint64_t capacity = std::bit_ceil(static_cast<uint64_t>(4 * count + 16));
  shift_ = 64 - std::countr_zero(capacity);
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(capacity))) {
    if (slot.node != kNoIndex) slots_[slot_of(slot.node)] = slot;
  }
}

}  // namespace fastsparse::cpu
