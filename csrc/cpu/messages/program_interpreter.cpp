#include "cpu/messages/program_interpreter.h"

#include <cstring>
#include <span>

#include "cpu/instruction_set.h"

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

constexpr int64_t kStagedEntries = 512;
static_assert(kLongestBlock <= kStagedEntries && kStagedEntries <= kWindowEntries);
static_assert(sizeof(StagedIndices) == kStagedPitch * sizeof(int64_t));

// Calls body(kind, row of the output, offset in a state, width) for each reduction by row.
template <class Body>
void for_each_reduction(const ProgramJob& job, int64_t row, const Body& body) {
  for (int i = 0; i < job.program.num_results; ++i) {
    const ProgramResult& result = job.program.results[i];
    if (result.access != kByRow) continue;
    const int64_t width = job.program.instructions[result.value].width;
    visit_program_type(job.program.dtype, [&]<class T>() {
      body(result.kind, static_cast<T*>(result.out) + row * width, job.plan.offsets[i], width);
    });
  }
}

template <class T>
void merge(Kind kind, T* total, const std::byte* state, int64_t width) {
  const auto* part = reinterpret_cast<const T*>(state);
  for (int64_t i = 0; i < width; ++i) {
    if (kind == Kind::kSum) {
      total[i] += part[i];
    } else if (is_nan(part[i]) || (kind == Kind::kMin ? part[i] < total[i] : part[i] > total[i])) {
      total[i] = part[i];
    }
  }
}

}  // namespace

ProgramJob::ProgramJob(Context& context, const MessageProgram& program)
    : program(program),
      kernels(*simd_kernels().program[static_cast<int>(program.dtype)]),
      plan(plan_program(context, program, kernels)) {
  const auto note_access = [&](Access access, int64_t num_rows) {
    if (access == kWhole || (access == kByEntry && !plan.fetches_by_entry)) return;
    const auto known = std::ranges::find(accesses, access, &Accessed::access);
    if (known == accesses.end()) return accesses.push_back({access, num_rows});
    known->bound = lesser(known->bound, num_rows);
  };
  for (const Instruction& load : std::span(program.instructions, program.num_instructions)) {
    if (load.opcode == Opcode::kLoad) {
      note_access(load.parameters[1], program.operands[load.parameters[0]].num_rows);
    }
  }
  for (const ProgramResult& result : std::span(program.results, program.num_results)) {
    if (result.access == kByRow) continue;
    note_access(result.access,
                result.kind == Kind::kStore ? program.rows.num_entries : result.num_rows);
  }
}

void ProgramJob::merge_states(std::byte* total, const std::byte* part) const {
  for_each_reduction(*this, 0, [&]<class T>(Kind kind, T*, int64_t offset, int64_t width) {
    merge(kind, reinterpret_cast<T*>(total + offset), part + offset, width);
  });
}

void ProgramJob::merge_into_row(int64_t row, const std::byte* state) const {
  for_each_reduction(*this, row, [&]<class T>(Kind kind, T* out, int64_t offset, int64_t width) {
    merge(kind, out, state + offset, width);
  });
}

void ProgramJob::store_row(int64_t row, const std::byte* state) const {
  for_each_reduction(*this, row, [&]<class T>(Kind, T* out, int64_t offset, int64_t width) {
    std::memcpy(out, state + offset, width * sizeof(T));
  });
}

void ProgramJob::write_empty_rows(int64_t begin, int64_t end) const {
  for_each_reduction(*this, begin, [&]<class T>(Kind kind, T* out, int64_t, int64_t width) {
    const T empty = kind == Kind::kSum ? 0 : kind == Kind::kMin ? kInfinite<T> : -kInfinite<T>;
    std::fill_n(out, (end - begin) * width, empty);
  });
}

Interpreter::Interpreter(const ProgramJob& job, FaultLog& faults, std::byte* frame,
                         StagedIndices* staged)
    : job_(job),
      faults_(faults),
      staged_(staged),
      block_{.frame = frame, .segments = segments_.data()} {
  // Spare lanes are computed too, and stray bits could be slow ones.
  std::memset(frame, 0, job.plan.frame_bytes);
  block_.size = lesser(job.plan.block_size, job.program.rows.num_entries);
  for (const Step& step : job.plan.setup) step.run(step, block_);
}

bool Interpreter::run(Span entries, int64_t first_row, int64_t end_row,
                      const PartialResults& partial) {
  const ProgramPlan& plan = job_.plan;
  const int64_t most_staged = kStagedEntries / plan.block_size * plan.block_size;
  row_ = first_row;
  continues_ = false;
  block_.state_row = partial.state_row;
  block_.state = partial.state;
  block_.totals = partial.totals;
  block_.deferred = partial.deferred;
  for (int64_t first = entries.begin; first < entries.end; first += most_staged) {
    const int64_t count = lesser(most_staged, entries.end - first);
    if (!stage(first, count)) return false;
    for (int64_t done = 0; done < count; done += plan.block_size) {
      block_.first_entry = first + done;
      block_.size = lesser(plan.block_size, count - done);
      block_.staged = staged_->data() + done;
      if (plan.state_bytes > 0) find_segments();
      for (const Step& step : plan.steps) step.run(step, block_);
      block_.deferred += block_.size * plan.deferred_bytes;
    }
  }
  if (row_ < end_row) job_.write_empty_rows(row_, end_row);
  return true;
}

bool Interpreter::stage(int64_t first, int64_t count) {
  for (const auto [access, bound] : job_.accesses) {
    StagedIndices& staged = staged_[access - kByEntry];
    if (access == kByRow) {
      expand_rows(job_.program.rows, first, first + count, staged.data());
      continue;
    }
    const IndexArray index = access == kByEntry ? IndexArray{} : job_.program.indices[access];
    if (!stage_indices(index, first, count, bound, faults_, staged)) return false;
  }
  return true;
}

void Interpreter::find_segments() {
  const int64_t first_entry = block_.first_entry;
  const IndexArray rowptr = job_.program.rows.rowptr;
  const int64_t size = block_.size;
  int64_t count = 0;
  for (int64_t begin = 0; begin < size;) {
    const int64_t row_end = rowptr[row_ + 1] - first_entry;
    const int64_t end = lesser(row_end, size);
    if (end == begin) {
      job_.write_empty_rows(row_, row_ + 1);
      ++row_;
      continue;
    }
    segments_[count++] = {row_, static_cast<int32_t>(begin), static_cast<int32_t>(end), continues_};
    continues_ = row_end > size;
    row_ += continues_ ? 0 : 1;
    begin = end;
  }
  block_.num_segments = count;
}

Interpreters::Interpreters(Context& context, const ProgramJob& job, int64_t most_tasks)
    : context_(context),
      job_(job),
      staged_bytes_(staged_at(job.program.num_indices) * int64_t{sizeof(int64_t)}),
      interpreters_(lesser<int64_t>(context.num_threads(), most_tasks)),
      memory_(context.scratch().allocate<std::byte>(std::ssize(interpreters_) *
                                                    (staged_bytes_ + job.plan.frame_bytes))) {}

Interpreter& Interpreters::of(int worker) {
  std::optional<Interpreter>& interpreter = interpreters_[worker];
  if (interpreter) return *interpreter;
  std::byte* own = memory_ + worker * (staged_bytes_ + job_.plan.frame_bytes);
  return interpreter.emplace(job_, context_.faults(), own + staged_bytes_,
                             reinterpret_cast<StagedIndices*>(own));
}

void Interpreters::finish_task() const {
  if (job_.plan.streams) simd_kernels().finish_streaming();
}

}  // namespace fastsparse::cpu
