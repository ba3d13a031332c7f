#pragma once

#include <span>

#include "core/checked.h"
#include "cpu/sampling/samplers.h"

namespace fastsparse::cpu {

// Numbers nodes in the order they are added. It starts as a hash table, so that a small sample of a
// large graph costs nothing per node of the graph. Once there is enough work to pay for filling a
// plain array, that takes over the nodes below `likely_bound`.
class Numbering {
 public:
  // Which number a lookup gives for a node that is among the seeds more than once.
  enum class Repeats : uint8_t { kFirst, kLast };

  Numbering(int64_t likely_bound, Ids seeds, Repeats repeats);

  int64_t size() const { return std::ssize(nodes_); }
  const Ids& nodes() const { return nodes_; }
  Ids take_nodes() { return std::move(nodes_); }

  // Announces that many calls of `find` or `add`.
  void expect(int64_t lookups);

  // The node's number, or kNoIndex.
  int64_t find(int64_t node) const {
    return is_direct(node) ? direct_[node] : slots_[slot_of(node)];
  }

  int64_t add(int64_t node) {
    const int64_t known = find(node);
    if (known != kNoIndex) return known;
    assign(node, size());
    nodes_.push_back(node);
    return size() - 1;
  }

  // Adds the nodes, and replaces each by its number.
  void add_all(std::span<int64_t> nodes);

 private:
  bool is_direct(int64_t node) const { return node < std::ssize(direct_); }

  size_t home_of(int64_t node) const {
    return (static_cast<uint64_t>(node) * 0x9e3779b97f4a7c15) >> shift_;
  }

  // The slot that holds the node, or the free one where it belongs.
  size_t slot_of(int64_t node) const {
    size_t slot = home_of(node);
    while (slots_[slot] != kNoIndex && nodes_[slots_[slot]] != node) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  void assign(int64_t node, int64_t number) {
    if (is_direct(node)) {
      direct_[node] = static_cast<int32_t>(number);
      return;
    }
    make_room(++num_hashed_);
    slots_[slot_of(node)] = static_cast<int32_t>(number);
  }

  void make_room(int64_t count) {
    if (4 * count >= std::ssize(slots_)) rehash(count);
  }

  void rehash(int64_t count);
  // Returns the numbers that it held.
  std::vector<int32_t> empty_table();
  // `place_of(node, later)` holds the node's number or kNoIndex, and prefetches a later node's.
  template <class PlaceOf>
  void add_each(std::span<int64_t> nodes, const PlaceOf& place_of);

  int64_t likely_bound_;
  int64_t num_hashed_ = 0;  // or more
  Ids nodes_;
  std::vector<int32_t> slots_;  // numbers alone, so that more of the table stays in the cache
  int shift_ = 0;
  std::vector<int32_t> direct_;
};

}  // namespace fastsparse::cpu
