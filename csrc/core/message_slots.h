// Where the values of a message program lie while it runs.
#pragma once

#include <span>
#include <vector>

#include "core/problems/message_program.h"

namespace fastsparse {

// For each value, the last instruction that reads it: its own if none does, and `num_instructions`
// if a result does.
inline std::vector<int> last_uses(const MessageProgram& program) {
  std::vector<int> last(program.num_instructions);
  for (int i = 0; i < program.num_instructions; ++i) {
    const Instruction& instruction = program.instructions[i];
    last[i] = i;
    for (int k = 0; k < num_inputs(instruction.opcode); ++k) last[instruction.inputs[k]] = i;
  }
  for (const ProgramResult& result : std::span(program.results, program.num_results)) {
    last[result.value] = program.num_instructions;
  }
  return last;
}

// A slot holds one value at a time, and passes to another of the same width after its last use. So
// two values coincide element for element or not at all, and elementwise instructions may work in
// place, or take turns on parts of their values.
struct MessageSlots {
  static constexpr int kNone = -1;

  // `needs_slot(value)` is false for those that the kernel keeps elsewhere.
  template <class Predicate>
  MessageSlots(const MessageProgram& program, Predicate needs_slot)
      : of_value(program.num_instructions, kNone) {
    const std::vector<int> last_use = last_uses(program);
    std::vector<int> busy_until;
    for (int value = 0; value < program.num_instructions; ++value) {
      if (!needs_slot(value)) continue;
      const Instruction& instruction = program.instructions[value];
      const int last_reader = instruction.opcode >= Opcode::kNeg ? value : value - 1;
      size_t slot = 0;
      while (slot < widths.size() &&
             (widths[slot] != instruction.width || busy_until[slot] > last_reader)) {
        ++slot;
      }
      if (slot == widths.size()) {
        widths.push_back(instruction.width);
        busy_until.emplace_back();
      }
      busy_until[slot] = last_use[value];
      of_value[value] = static_cast<int>(slot);
    }
  }

  std::vector<int> of_value;
  std::vector<int> widths;  // of each slot
};

}  // namespace fastsparse
