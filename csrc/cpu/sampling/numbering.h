#pragma once

#include <span>

#include "core/checked.h"
#include "cpu/sampling/samplers.h"

namespace fastsparse::cpu {

// Numbers nodes in [0, bound) in the order they are added. It starts as a hash table, so that a
// small sample of a large graph costs nothing per node of the graph, and becomes a plain array once
// there is enough work to pay for filling one.
class Numbering {
 public:
  // Which number a lookup gives for a node that is among the seeds more than once.
  enum class Repeats : uint8_t { kFirst, kLast };

  Numbering(int64_t bound, Ids seeds, Repeats repeats);

  int64_t size() const { return std::ssize(nodes_); }
  const Ids& nodes() const { return nodes_; }
  Ids take_nodes() { return std::move(nodes_); }

  // Announces that many calls of `find` or `add`.
  void expect(int64_t lookups);

  // The node's number, or kNoIndex.
  int64_t find(int64_t node) const {
    return direct_.empty() ? slots_[slot_of(node)].number : direct_[node];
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
  struct Slot {
    int64_t node = kNoIndex;
    int64_t number = kNoIndex;
  };

  size_t home_of(int64_t node) const {
    return (static_cast<uint64_t>(node) * 0x9e3779b97f4a7c15) >> shift_;
  }

  // The slot that holds the node, or the free one where it belongs.
  size_t slot_of(int64_t node) const {
    size_t slot = home_of(node);
    while (slots_[slot].node != node && slots_[slot].node != kNoIndex) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  void assign(int64_t node, int64_t number) {
    if (!direct_.empty()) {
      direct_[node] = static_cast<int32_t>(number);
      return;
    }
    if (2 * number >= std::ssize(slots_)) make_room(number);
    slots_[slot_of(node)] = {node, number};
  }

  void make_room(int64_t count);

  int64_t bound_;
  Ids nodes_;
  std::vector<Slot> slots_;
  int shift_ = 0;
  std::vector<int32_t> direct_;
};

}  // namespace fastsparse::cpu
