// Interprets a message program over blocks of entries, so that a dispatch is paid once for a block.
//
// Blocks. A block is as many entries as fit L1, from 8 to 256, and runs across the ends of rows. It
// is longer with matrix products, which read their whole matrix for each block. Indices are checked
// and staged for several blocks at once. program_plan.cpp turns the instructions into steps, which
// are the loops of simd/program_*.cpp.
//
// Values. Loads of the program's own type, and slices, are read where they lie. The other values
// are in the thread's frame, row after row, so that elementwise steps run flat over the block. A
// narrow load, which does not fill a register, is copied there for that. What is the same at every
// entry is computed once for each thread. A multiplication reads an expanded factor by broadcast, a
// sum takes over a multiplication that nothing else needs, and a matrix product an addition.
//
// Memory. The rows of large operands are fetched a block ahead, a few lines in each step, so that
// the wait for them overlaps all of the arithmetic.
//
// Tasks. A program whose reductions are all by row is divided by rows, and its long rows are cut as
// in core/long_rows.h. Any other is divided by entries, in program_waves.cpp.
//
// Bits. A reduction takes its entries in order, and goes on from its output in the next block, so
// no result depends on where blocks end or on the threads. Only matrix products and the sums over a
// row or over all entries fuse multiplications into their additions.
#include <algorithm>
#include <span>

#include "cpu/kernels.h"
#include "cpu/messages/program_waves.h"
#include "cpu/reduce/reduce_tasks.h"

namespace fastsparse::cpu {
namespace {

void run_by_rows(Context& context, const ProgramJob& job) {
  const Csr& rows = job.program.rows;
  const ReduceTasks tasks(context, rows,
                          (rows.num_rows + rows.num_entries) * (1 + job.plan.work_per_entry));
  const int64_t state_bytes = tasks.num_pieces() * job.plan.state_bytes;
  auto* states = state_bytes > 0 ? context.scratch().allocate<std::byte>(state_bytes) : nullptr;
  const auto state = [&](int64_t piece) { return states + piece * job.plan.state_bytes; };

  Interpreters interpreters(context, job, tasks.size());
  interpreters.for_each_task(tasks.size(), [&](int64_t task, Interpreter& interpreter) {
    const auto run_piece = [&](const ReduceTasks::Piece& piece) {
      interpreter.run(piece.entries, piece.row, piece.row, {piece.row, state(piece.number)});
    };
    const auto run_short_rows = [&](int64_t row, int64_t end_row) {
      for (; row < end_row; ++row) {
        const int64_t first = row;
        if (tasks.num_pieces() == 0) row = end_row;
        while (row < end_row && !tasks.is_long({rows.rowptr[row], rows.rowptr[row + 1]})) ++row;
        if (!interpreter.run({rows.rowptr[first], rows.rowptr[row]}, first, row)) return;
      }
    };
    tasks.run(task, run_piece, run_short_rows);
  });
  tasks.join([&](int64_t total, int64_t part) { job.merge_states(state(total), state(part)); },
             [&](int64_t total, int64_t row) { job.store_row(row, state(total)); });
}

}  // namespace

void run(Context& context, const MessageProgram& problem) {
  check_pointers(context, problem.rows);
  const ProgramJob job(context, problem);
  const auto stays_in_its_row = [](const ProgramResult& result) {
    return result.access == kByRow || result.kind == ProgramResult::Kind::kStore;
  };
  if (job.plan.state_bytes > 0 &&
      std::ranges::all_of(std::span(problem.results, problem.num_results), stays_in_its_row)) {
    return run_by_rows(context, job);
  }
  run_in_waves(context, job);
}

}  // namespace fastsparse::cpu
