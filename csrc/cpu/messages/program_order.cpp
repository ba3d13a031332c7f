// Steps are taken on demand from the results, the longest chain of inputs first. Between them goes
// every step that is ready and frees as much of the frame as it takes, such as a result.
#include "cpu/messages/program_order.h"

#include <algorithm>
#include <span>

namespace fastsparse::cpu {
namespace {

constexpr int kNone = -1;

class Scheduler {
 public:
  Scheduler(const std::vector<Step>& steps, const std::vector<Slot>& slots) : nodes_(steps.size()) {
    std::vector<int> writers(slots.size(), kNone);
    for (int number = 0; number < std::ssize(steps); ++number) {
      const Step& step = steps[number];
      for (const Place& input : step.inputs) {
        if (input.slot != Place::kNoSlot) connect(writers[input.slot], number);
      }
      if (step.out.slot == Place::kNoSlot) continue;
      writers[step.out.slot] = number;
      nodes_[number].bytes = slots[step.out.slot].row_bytes;
    }
  }

  std::vector<int> order() && {
    for (int number = 0; number < std::ssize(nodes_); ++number) {
      if (nodes_[number].readers.empty()) demand(number);
    }
    return std::move(order_);
  }

 private:
  struct Node {
    std::span<const int> inputs() const { return {input_steps, num_inputs}; }

    int input_steps[3] = {};
    size_t num_inputs = 0;
    std::vector<int> readers;
    int64_t bytes = 0;  // of its value
    int depth = 0;
    int readers_left = 0;
    bool is_taken = false;
  };

  void connect(int writer, int reader) {
    Node& node = nodes_[reader];
    if (writer == kNone || std::ranges::count(node.inputs(), writer) > 0) return;
    node.input_steps[node.num_inputs++] = writer;
    node.depth = greater(node.depth, nodes_[writer].depth + 1);
    nodes_[writer].readers.push_back(reader);
    ++nodes_[writer].readers_left;
  }

  int deepest_missing_input(const Node& node) const {
    int deepest = kNone;
    for (const int input : node.inputs()) {
      if (nodes_[input].is_taken) continue;
      if (deepest == kNone || nodes_[input].depth > nodes_[deepest].depth) deepest = input;
    }
    return deepest;
  }

  bool is_free_to_take(const Node& node) const {
    if (node.is_taken || deepest_missing_input(node) != kNone) return false;
    int64_t freed = 0;
    for (const int input : node.inputs()) {
      if (nodes_[input].readers_left == 1) freed += nodes_[input].bytes;
    }
    return freed >= node.bytes;
  }

  // Without recursion, as a chain can be thousands of steps long.
  void demand(int result) {
    for (std::vector<int> path{result}; !path.empty();) {
      const int number = path.back();
      if (const int input = deepest_missing_input(nodes_[number]); input != kNone) {
        path.push_back(input);
        continue;
      }
      path.pop_back();
      if (!nodes_[number].is_taken) take(number);
      while (!candidates_.empty()) {
        const int candidate = candidates_.back();
        candidates_.pop_back();
        if (is_free_to_take(nodes_[candidate])) take(candidate);
      }
    }
  }

  void take(int number) {
    const auto consider_readers = [&](const Node& node) {
      candidates_.insert(candidates_.end(), node.readers.rbegin(), node.readers.rend());
    };
    Node& node = nodes_[number];
    node.is_taken = true;
    order_.push_back(number);
    for (const int input : node.inputs()) {
      if (--nodes_[input].readers_left == 1) consider_readers(nodes_[input]);
    }
    consider_readers(node);
  }

  std::vector<Node> nodes_;
  std::vector<int> candidates_;
  std::vector<int> order_;
};

}  // namespace

void drop_unused_steps(ProgramPlan& plan, int64_t num_slots) {
  std::vector<bool> is_read(num_slots);
  const auto is_unused = [&](const Step& step) {
    return step.out.slot != Place::kNoSlot && !is_read[step.out.slot];
  };
  for (std::vector<Step>* steps : {&plan.steps, &plan.setup}) {
    for (auto step = steps->rbegin(); step != steps->rend(); ++step) {
      if (is_unused(*step)) continue;
      for (const Place& input : step->inputs) {
        if (input.slot != Place::kNoSlot) is_read[input.slot] = true;
      }
    }
    std::erase_if(*steps, is_unused);
  }
}

void order_steps(std::vector<Step>& steps, const std::vector<Slot>& slots) {
  if (steps.size() <= 2) return;
  std::vector<Step> ordered;
  ordered.reserve(steps.size());
  for (const int number : Scheduler(steps, slots).order()) ordered.push_back(steps[number]);
  steps = std::move(ordered);
}

}  // namespace fastsparse::cpu
