#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/messages/program_plan.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {

// What the threads of one call share.
struct ProgramJob {
  ProgramJob(Context& context, const MessageProgram& program);

  // These take a state, which holds one row of each reduction by row.
  void merge_states(std::byte* total, const std::byte* part) const;
  void merge_into_row(int64_t row, const std::byte* state) const;
  void store_row(int64_t row, const std::byte* state) const;

  void write_empty_rows(int64_t begin, int64_t end) const;

  struct Accessed {
    Access access;
    int64_t bound;
  };

  const MessageProgram& program;
  const ProgramKernels& kernels;
  const ProgramPlan plan;
  std::vector<Accessed> accesses;
};

// Where a run of entries leaves what cannot go straight to the results; see Block.
struct PartialResults {
  int64_t state_row = kNoIndex;
  std::byte* state = nullptr;
  std::byte* totals = nullptr;
  std::byte* deferred = nullptr;
};

// Runs the steps, on one thread.
class alignas(kCacheLine) Interpreter {
 public:
  Interpreter(const ProgramJob& job, FaultLog& faults, std::byte* frame, StagedIndices* staged);

  // Runs entries that start in `first_row` or, if that is empty, after it. Also writes the empty
  // rows from there to the last entry, and on to `end_row`. Returns false after reporting a fault.
  bool run(Span entries, int64_t first_row, int64_t end_row, const PartialResults& partial = {});

 private:
  bool stage(int64_t first, int64_t count);
  void find_segments();

  const ProgramJob& job_;
  FaultLog& faults_;
  StagedIndices* staged_;
  std::array<Segment, kLongestBlock> segments_;
  Block block_;
  int64_t row_ = 0;  // the first whose reductions are unfinished
  bool continues_ = false;
};

// One for each worker, which sets it up at its first task.
class Interpreters {
 public:
  Interpreters(Context& context, const ProgramJob& job, int64_t most_tasks);

  // Calls body(task, interpreter) for every task.
  template <class Body>
  void for_each_task(int64_t num_tasks, const Body& body) {
    context_.for_each_task(num_tasks, [&](int64_t task, int worker) {
      body(task, of(worker));
      finish_task();
    });
  }

 private:
  Interpreter& of(int worker);
  void finish_task() const;

  Context& context_;
  const ProgramJob& job_;
  int64_t staged_bytes_;
  std::vector<std::optional<Interpreter>> interpreters_;
  std::byte* memory_;
};

}  // namespace fastsparse::cpu
