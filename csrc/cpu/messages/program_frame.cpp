#include "cpu/messages/program_frame.h"

#include <algorithm>
#include <span>

namespace fastsparse::cpu {
namespace {

// What a block may keep in L1: its frame, its operands' rows, and those on their way.
constexpr int64_t kBlockBytes = 16 << 10;
// A shorter block spends more on starting steps than it loses to L2, until rows are huge.
constexpr int64_t kShortestBlock = 8;
constexpr int64_t kLargestFrame = 256 << 10;
// A block passes over each matrix once, and loads and stores each outer product. That costs more
// than values in L2 or L3 do, so it is longer than fits L1.
constexpr int64_t kProductBlock = 8 * kProductRows;
constexpr int64_t kLargestProductFrame = 2 << 20;

// Lets slots whose lives do not meet share memory.
class Memories {
 public:
  Memories(const ProgramPlan& plan, const std::vector<Slot>& slots)
      : of_slot(slots.size(), kNone), slots_(slots), last_reader_(slots.size()) {
    for (const Step& step : plan.setup) {
      if (of_slot[step.out.slot] == kNone) of_slot[step.out.slot] = add(slots[step.out.slot]);
    }
    for (const Step& step : plan.steps) {
      for (const Place& input : step.inputs) {
        if (input.slot != Place::kNoSlot) last_reader_[input.slot] = &step;
      }
    }
    for (const Step& step : plan.steps) {
      const int out = step.out.slot;
      if (out != Place::kNoSlot && of_slot[out] == kNone) of_slot[out] = choose(step);
      for (const Place& input : step.inputs) {
        if (!dies_in(step, input)) continue;
        last_reader_[input.slot] = nullptr;
        if (out == Place::kNoSlot || of_slot[out] != of_slot[input.slot]) {
          free_.push_back(of_slot[input.slot]);
        }
      }
    }
  }

  std::vector<Slot> all;
  std::vector<int> of_slot;

 private:
  static constexpr int kNone = -1;

  bool dies_in(const Step& step, const Place& input) const {
    return input.slot != Place::kNoSlot && !slots_[input.slot].is_kept &&
           last_reader_[input.slot] == &step;
  }

  int add(const Slot& slot) {
    all.push_back(slot);
    return static_cast<int>(all.size()) - 1;
  }

  // What was used last is likeliest to be in L1. A narrow value leaves wide memory to wide ones.
  int choose(const Step& step) {
    const Slot& slot = slots_[step.out.slot];
    for (const Place& input : std::span(step.inputs, step.overwritable)) {
      if (dies_in(step, input) && input.stride == slot.row_bytes) {
        return of_slot[input.slot];
      }
    }
    for (int64_t i = std::ssize(free_) - 1; i >= 0; --i) {
      const int memory = free_[i];
      const int64_t bytes = all[memory].row_bytes;
      if (bytes < slot.row_bytes || bytes > 2 * slot.row_bytes) continue;
      free_.erase(free_.begin() + i);
      return memory;
    }
    return add(slot);
  }

  const std::vector<Slot>& slots_;
  std::vector<const Step*> last_reader_;
  std::vector<int> free_;
};

int64_t block_for_l1(int64_t entry_bytes, int64_t operand_bytes) {
  const int64_t shortest = clamped<int64_t>(kLargestFrame / (entry_bytes + 1), 1, kShortestBlock);
  const int64_t fitting = kBlockBytes / (entry_bytes + operand_bytes + 1);
  return clamped(fitting / kShortestBlock * kShortestBlock, shortest, kLongestBlock);
}

int64_t block_for_products(int64_t entry_bytes, int64_t operand_bytes) {
  int64_t size = kProductBlock;
  while (size > kProductRows && size * entry_bytes > kLargestProductFrame) size /= 2;
  while (2 * size <= kLongestBlock && 2 * size * (entry_bytes + operand_bytes) <= kBlockBytes)
    size *= 2;
  return size;
}

}  // namespace

void lay_out_frame(ProgramPlan& plan, const std::vector<Slot>& slots, int64_t operand_bytes,
                   int64_t num_entries) {
  const Memories memories(plan, slots);
  int64_t entry_bytes = 0;
  for (const Slot& memory : memories.all) entry_bytes += memory.has_one_row ? 0 : memory.row_bytes;
  const bool has_products =
      std::ranges::any_of(plan.steps, [](const Step& step) { return step.columns > 0; });
  plan.block_size = has_products ? block_for_products(entry_bytes, operand_bytes)
                                 : block_for_l1(entry_bytes, operand_bytes);

  // Flat steps end in a whole register, and a product's last row can spill one.
  const int64_t num_rows = clamped<int64_t>(num_entries, 1, plan.block_size);
  std::vector<int64_t> offsets;
  for (const Slot& memory : memories.all) {
    offsets.push_back(plan.frame_bytes);
    plan.frame_bytes +=
        whole_lines(memory.row_bytes * (memory.has_one_row ? 1 : num_rows)) + kCacheLine;
  }
  for (std::vector<Step>* steps : {&plan.setup, &plan.steps}) {
    for (Step& step : *steps) {
      for (Place* place : {&step.out, &step.inputs[0], &step.inputs[1], &step.inputs[2]}) {
        if (place->slot != Place::kNoSlot) place->offset += offsets[memories.of_slot[place->slot]];
      }
    }
  }
}

}  // namespace fastsparse::cpu
