#pragma once

#include <vector>

#include "cpu/context.h"
#include "cpu/messages/program_steps.h"

namespace fastsparse::cpu {

// A message program as steps over blocks. All threads share it, and each has a frame of its own.
struct ProgramPlan {
  std::vector<Step> setup;  // for the values that are the same at every entry
  std::vector<Step> steps;
  std::vector<Fetch> fetches;  // which the steps point to
  int64_t block_size = 0;
  int64_t frame_bytes = 0;
  int64_t state_bytes = 0;       // of one row of each reduction by row
  int64_t total_bytes = 0;       // of the sums and outer products over all entries
  int64_t deferred_bytes = 0;    // of one entry's values for the sums by an index
  std::vector<int64_t> offsets;  // of each result, in the one of those three that it has a part of
  int64_t work_per_entry = 0;
  bool fetches_by_entry = false;
  bool streams = false;
};

// Each value in the frame has one at first. Those whose lives do not meet then share memory.
struct Slot {
  int64_t row_bytes = 0;
  bool has_one_row = false;
  bool is_kept = false;  // from block to block
};

// Also packs the matrices of products, into scratch memory.
ProgramPlan plan_program(Context& context, const MessageProgram& program,
                         const ProgramKernels& kernels);

}  // namespace fastsparse::cpu
