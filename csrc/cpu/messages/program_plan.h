#pragma once

#include <vector>

#include "cpu/messages/program_steps.h"

namespace fastsparse::cpu {

// A message program as steps over blocks. All threads share it, and each has a frame of its own.
struct ProgramPlan {
  std::vector<Step> setup;  // for the values that are the same at every entry
  std::vector<Step> steps;
  std::vector<Fetch> fetches;  // which the steps point to
  int64_t block_size = 0;
  int64_t frame_bytes = 0;
  // A state holds one row of each reduction.
  int64_t state_bytes = 0;
  int64_t state_offsets[MessageProgram::kMostResults] = {};
  int64_t work_per_entry = 0;
  bool fetches_by_entry = false;
  bool streams = false;
};

ProgramPlan plan_program(const MessageProgram& program, const ProgramKernels& kernels);

}  // namespace fastsparse::cpu
