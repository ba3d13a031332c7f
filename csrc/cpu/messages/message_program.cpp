// Interprets a message program over blocks of entries, so that a dispatch is paid once for a block.
//
// Blocks. A block is as many entries as fit L1, from 8 to 256, and runs across the ends of rows.
// Indices are checked and staged for several blocks at once. program_plan.cpp turns the
// instructions into steps, which are the loops of simd/message_program.cpp.
//
// Values. Loads of the program's own type, and slices, are read where they lie. The other values
// are in the thread's frame, row after row, so that elementwise steps run flat over the block. A
// narrow load, which does not fill a register, is copied there for that. What is the same at every
// entry is computed once for each task. A product reads an expanded factor by broadcast, and a sum
// takes over a product that nothing else needs.
//
// Memory. The rows of large operands are fetched a block ahead, a few lines in each step, so that
// the wait for them overlaps all of the arithmetic.
//
// Bits. A reduction takes a row's entries in order, and goes on from its output in the next block,
// so no result depends on where blocks or tasks end. Long rows are cut as in core/long_rows.h. Only
// the sum over a row fuses a product into its additions.
#include <cstring>
#include <span>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/messages/program_plan.h"
#include "cpu/reduce/reduce_tasks.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

constexpr int64_t kStagedEntries = 512;
static_assert(kLongestBlock <= kStagedEntries && kStagedEntries <= kWindowEntries);
static_assert(sizeof(StagedIndices) == kStagedPitch * sizeof(int64_t));

// What the tasks of one call share.
struct Job {
  Job(Context& context, const MessageProgram& program)
      : program(program),
        plan(plan_program(program, *simd_kernels().program[static_cast<int>(program.dtype)])),
        tasks(context, program.rows,
              (program.rows.num_rows + program.rows.num_entries) * (1 + plan.work_per_entry)) {
    for (const Instruction& load : std::span(program.instructions, program.num_instructions)) {
      if (load.opcode == Opcode::kLoad) {
        note_access(load.parameters[1], program.operands[load.parameters[0]].num_rows);
      }
    }
    for (const ProgramResult& result : std::span(program.results, program.num_results)) {
      if (result.kind == Kind::kStore) note_access(result.access, program.rows.num_entries);
    }
  }

  void note_access(Access access, int64_t num_rows) {
    if (access == kWhole || (access == kByEntry && !plan.fetches_by_entry)) return;
    const auto known = std::ranges::find(accesses, access, &Accessed::access);
    if (known == accesses.end()) return accesses.push_back({access, num_rows});
    known->bound = lesser(known->bound, num_rows);
  }

  // Calls body(kind, row of the output, offset in a state, width) for each reduction.
  template <class Body>
  void for_each_reduction(int64_t row, const Body& body) const {
    for (int i = 0; i < program.num_results; ++i) {
      const ProgramResult& result = program.results[i];
      if (result.kind == Kind::kStore) continue;
      const int64_t width = program.instructions[result.value].width;
      const auto call = [&]<class T>(T* out) {
        body(result.kind, out + row * width, plan.state_offsets[i], width);
      };
      if (program.dtype == DType::kFloat64) {
        call(static_cast<double*>(result.out));
      } else {
        call(static_cast<float*>(result.out));
      }
    }
  }

  struct Accessed {
    Access access;
    int64_t bound;
  };

  const MessageProgram& program;
  const ProgramPlan plan;
  const ReduceTasks tasks;
  std::vector<Accessed> accesses;
};

// The bool that a method returns is false once it has reported a fault, which ends the task.
class Task {
 public:
  Task(const Job& job, FaultLog& faults, std::byte* frame, StagedIndices* staged)
      : job_(job),
        rows_(job.program.rows),
        faults_(faults),
        staged_(staged),
        block_{.frame = frame, .segments = segments_.data()} {
    // Spare lanes are computed too, and stray bits could be slow ones.
    std::memset(frame, 0, job.plan.frame_bytes);
    block_.size = lesser(job.plan.block_size, rows_.num_entries);
    for (const Step& step : job.plan.setup) step.run(step, block_);
  }

  void run_piece(const ReduceTasks::Piece& piece, std::byte* state) {
    block_.state = state;
    run_entries(piece.row, piece.entries);
  }

  void run_rows(int64_t row, int64_t end_row) {
    for (; row < end_row; ++row) {
      const int64_t first_row = row;
      if (job_.tasks.num_pieces() == 0) row = end_row;
      while (row < end_row && !job_.tasks.is_long({rows_.rowptr[row], rows_.rowptr[row + 1]}))
        ++row;
      if (!run_entries(first_row, {rows_.rowptr[first_row], rows_.rowptr[row]})) return;
      write_empty_rows(row);
    }
  }

 private:
  bool run_entries(int64_t first_row, Span entries) {
    const int64_t block_size = job_.plan.block_size;
    const int64_t most_staged = kStagedEntries / block_size * block_size;
    row_ = first_row;
    continues_ = false;
    for (int64_t first = entries.begin; first < entries.end; first += most_staged) {
      const int64_t count = lesser(most_staged, entries.end - first);
      if (!stage(first, count)) return false;
      for (int64_t done = 0; done < count; done += block_size) {
        block_.first_entry = first + done;
        block_.size = lesser(block_size, count - done);
        block_.staged = staged_->data() + done;
        if (job_.plan.state_bytes > 0) find_segments();
        for (const Step& step : job_.plan.steps) step.run(step, block_);
      }
    }
    return true;
  }

  bool stage(int64_t first, int64_t count) {
    for (const auto [access, bound] : job_.accesses) {
      StagedIndices& staged = staged_[access - kByEntry];
      if (access == kByRow) {
        expand_rows(rows_, first, first + count, staged.data());
        continue;
      }
      const IndexArray index = access == kByEntry ? IndexArray{} : job_.program.indices[access];
      if (!stage_indices(index, first, count, bound, faults_, staged)) return false;
    }
    return true;
  }

  void find_segments() {
    const int64_t first_entry = block_.first_entry;
    const IndexArray rowptr = rows_.rowptr;
    const int64_t size = block_.size;
    int64_t count = 0;
    for (int64_t begin = 0; begin < size;) {
      const int64_t row_end = rowptr[row_ + 1] - first_entry;
      const int64_t end = lesser(row_end, size);
      if (end == begin) {
        write_empty_rows(row_ + 1);
        continue;
      }
      segments_[count++] = {row_, static_cast<int32_t>(begin), static_cast<int32_t>(end),
                            continues_};
      continues_ = row_end > size;
      row_ += continues_ ? 0 : 1;
      begin = end;
    }
    block_.num_segments = count;
  }

  void write_empty_rows(int64_t end_row) {
    job_.for_each_reduction(row_, [&]<class T>(Kind kind, T* out, int64_t, int64_t width) {
      const T empty = kind == Kind::kSum ? 0 : kind == Kind::kMin ? kInfinite<T> : -kInfinite<T>;
      std::fill_n(out, (end_row - row_) * width, empty);
    });
    row_ = end_row;
  }

  const Job& job_;
  const Csr& rows_;
  FaultLog& faults_;
  StagedIndices* staged_;
  std::array<Segment, kLongestBlock> segments_;
  Block block_;
  int64_t row_ = 0;  // the first whose reductions are unfinished
  bool continues_ = false;
};

template <class T>
void merge(Kind kind, T* total, const T* part, int64_t width) {
  for (int64_t i = 0; i < width; ++i) {
    if (kind == Kind::kSum) {
      total[i] += part[i];
    } else if (is_nan(part[i]) || (kind == Kind::kMin ? part[i] < total[i] : part[i] > total[i])) {
      total[i] = part[i];
    }
  }
}

void join_pieces(const Job& job, std::byte* states) {
  const auto state = [&](int64_t piece) { return states + piece * job.plan.state_bytes; };
  job.tasks.join(
      [&](int64_t total, int64_t part) {
        job.for_each_reduction(0, [&]<class T>(Kind kind, T*, int64_t offset, int64_t width) {
          merge(kind, reinterpret_cast<T*>(state(total) + offset),
                reinterpret_cast<const T*>(state(part) + offset), width);
        });
      },
      [&](int64_t total, int64_t row) {
        job.for_each_reduction(row, [&]<class T>(Kind, T* out, int64_t offset, int64_t width) {
          std::memcpy(out, state(total) + offset, width * sizeof(T));
        });
      });
}

}  // namespace

void run(Context& context, const MessageProgram& problem) {
  check_pointers(context, problem.rows);
  const Job job(context, problem);
  // Each worker has staged indices and a frame.
  const int64_t staged_bytes = staged_at(problem.num_indices) * int64_t{sizeof(int64_t)};
  const int64_t worker_bytes = staged_bytes + job.plan.frame_bytes;
  const int64_t all_workers =
      worker_bytes * lesser<int64_t>(context.num_threads(), job.tasks.size());
  auto* memory = context.scratch().allocate<std::byte>(all_workers + job.tasks.num_pieces() *
                                                                         job.plan.state_bytes);
  std::byte* states = memory + all_workers;

  context.for_each_task(job.tasks.size(), [&](int64_t number, int worker) {
    std::byte* own = memory + worker * worker_bytes;
    Task task(job, context.faults(), own + staged_bytes, reinterpret_cast<StagedIndices*>(own));
    job.tasks.run(
        number,
        [&](const ReduceTasks::Piece& piece) {
          task.run_piece(piece, states + piece.number * job.plan.state_bytes);
        },
        [&](int64_t begin, int64_t end) { task.run_rows(begin, end); });
    if (job.plan.streams) simd_kernels().finish_streaming();
  });
  join_pieces(job, states);
}

}  // namespace fastsparse::cpu
