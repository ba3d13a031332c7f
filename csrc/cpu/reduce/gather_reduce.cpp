// Walks a pattern window by window. A row too long for a window is reduced to states, which are
// merged.
//
// Registers. A row's result stays in up to sixteen vector registers, so on AVX2 a row of up to 112
// features is one tile, and its columns are read once. A column is checked in the loop that reads
// it, at the cost of one branch that is never taken. One or two features go to simd/narrow_sum.cpp.
//
// Threads. They are torch's. Tasks hold equal numbers of rows plus entries, and idle threads take
// over the tasks of others. Long rows are cut as in core/long_rows.h.
//
// Memory. Rows of x are prefetched (cpu/prefetch.h), and an x beyond the caches may be summed in
// feature tiles (feature_tiles.h). Large outputs get huge pages and streaming stores.
//
// These were measured, and are left out:
// - Copying x into aligned rows, or into tiles that are read less often: the copy costs what it
//   saves.
// - A second, unchecked format of the indices, or int32 ones: at most 1.1x.
// - Clustering the rows: it gains only where x outgrows L3, 1.09x on one graph of eight.
// - Summing similar rows together, or by blocks of columns in L1: 1.2x to 1.55x on the two densest
//   graphs only, and they need that second format.
// - Visiting a window's rows by length: sorting and reading out of order lose a quarter.
// - Checking a window's columns in a pass of their own: it gains under 5% on short narrow rows, and
//   loses up to 15% on long ones.
// - Keeping a wide row's sums in L1: no quicker than tiles in registers.
// - Aligned loads and shuffles for rows that straddle cache lines: they cost more than split loads.
// - Comparing kept values inside this loop: no quicker than a pass of its own.
// - Shorter windows for rows of several tiles, or fetching the whole row with its first tile: no
//   quicker.
// - A pool of output buffers: a storage with its own deleter cannot be resized, which PyG's
//   reversible layers do.
#include <cstddef>
#include <cstring>
#include <vector>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/reduce/feature_tiles.h"
#include "cpu/reduce/plain_reducer.h"
#include "cpu/reduce/reduce_tasks.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

ReduceWindowFn simd_kernel_for(const GatherReduce& problem) {
  if (!is_floating(problem.dtype)) return nullptr;
  const FloatingKernels& kernels = simd_kernels().of(problem.dtype);
  const bool tags_fit_lanes = !needs_64_bits(problem.output.empty_tag);
  switch (problem.output.reduction) {
    case Reduction::kSum:
    case Reduction::kMean:
    case Reduction::kFloorMean:
      return problem.width <= kWidestNarrowSum ? kernels.narrow_sum : kernels.sum;
    case Reduction::kMin:
      return tags_fit_lanes ? kernels.min : nullptr;
    case Reduction::kMax:
      return tags_fit_lanes ? kernels.max : nullptr;
    case Reduction::kSoftmaxStats:
      return kernels.softmax_stats;
    default:
      return nullptr;
  }
}

// Heads share a row of x, so a task takes them all. Batch elements are taken until there is enough
// work.
int64_t slices_per_task_for(const GatherReduce& problem, int64_t work_per_slice) {
  if (problem.x.slice_stride < problem.x.row_stride) return problem.num_slices;
  return lesser(ceil_div(Context::kGrain, work_per_slice), problem.num_slices);
}

class Plan {
 public:
  Plan(Context& context, const GatherReduce& problem, int64_t work)
      : problem(problem),
        tasks(context, problem.csr, work),
        plain(PlainReducer::of(problem.dtype, problem.output.reduction)),
        simd(simd_kernel_for(problem)),
        row_bytes(ceil_div(problem.width * plain.state_bytes, kCacheLine) * kCacheLine) {
    if (tasks.num_pieces() == 0) return;
    piece_states_ =
        context.scratch().allocate<std::byte>(tasks.num_pieces() * problem.num_slices * row_bytes);
  }

  std::byte* piece_states(int64_t piece, int64_t slice) const {
    return piece_states_ + (piece * problem.num_slices + slice) * row_bytes;
  }

  void store(const std::byte* states, int64_t row, int64_t slice) const {
    const int64_t count = problem.csr.rowptr[row + 1] - problem.csr.rowptr[row];
    plain.store(states, problem.width, count, problem.output,
                problem.output.values.offset(slice, row));
  }

  void join_long_rows() const {
    for (int64_t slice = 0; slice < problem.num_slices && tasks.num_pieces() > 0; ++slice) {
      tasks.join(
          [&](int64_t total, int64_t part) {
            plain.merge(piece_states(total, slice), piece_states(part, slice), problem.width);
          },
          [&](int64_t total, int64_t row) { store(piece_states(total, slice), row, slice); });
    }
  }

  const GatherReduce& problem;
  const ReduceTasks tasks;
  const PlainReducer plain;
  const ReduceWindowFn simd;
  const int64_t row_bytes;

 private:
  std::byte* piece_states_ = nullptr;
};

// Every step returns false once it has reported a fault, which ends the task.
class Task {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the buffers are filled as needed
  Task(const Plan& plan, FaultLog& faults, int64_t first_slice, int64_t end_slice)
      : plan_(plan),
        problem_(plan.problem),
        faults_(faults),
        first_slice_(first_slice),
        end_slice_(end_slice),
        element_bytes_(element_bytes(problem_.dtype)) {
    const int64_t x_bytes = problem_.csr.num_cols * problem_.width * element_bytes_;
    window_ = {.bounds = bounds_.data(),
               .num_cols = problem_.csr.num_cols,
               .tag_by_column = problem_.tag_by_column,
               .x_stride = problem_.x.row_stride,
               .width = problem_.width,
               .prefetching = prefetching_for(x_bytes),
               .output = problem_.output,
               .streams = should_stream(problem_)};
  }

  void reduce_rows(int64_t row, int64_t end_row) {
    while (row < end_row) {
      const int64_t num_rows = stage_bounds(row, end_row);
      if (!(num_rows > 0 ? reduce_short_rows(row, num_rows) : reduce_lone_row(row))) return;
      row += greater<int64_t>(num_rows, 1);
    }
  }

  void reduce_piece(const ReduceTasks::Piece& piece) {
    states_.resize(plan_.row_bytes);
    for (int64_t slice = first_slice_; slice < end_slice_; ++slice) {
      if (!reduce_to_states(piece.entries, slice, plan_.piece_states(piece.number, slice))) return;
    }
  }

 private:
  // Returns how many rows from `first_row` on are valid and fit in one window together.
  int64_t stage_bounds(int64_t first_row, int64_t end_row) {
    const Csr& csr = problem_.csr;
    const int64_t first = csr.rowptr[first_row];
    const bool misses_start = csr.covers_entries && first_row == 0 && first != 0;
    if (!in_range(first, csr.num_entries + 1) || misses_start) return 0;
    const bool misses_end = csr.covers_entries && csr.rowptr[csr.num_rows] != csr.num_entries;
    const int64_t most_rows =
        lesser(kWindowRows, lesser(end_row, csr.num_rows - (misses_end ? 1 : 0)) - first_row);
    const int64_t limit = lesser(first + kWindowEntries, csr.num_entries);
    return simd_kernels().copy_bounds(csr.rowptr, first_row, most_rows, limit, bounds_.data());
  }

  // Points the window at the caller's own columns, which the SIMD kernels check as they go. The
  // last ones are copied, since the lookahead would run past their end.
  bool view_columns(int64_t count) {
    const IndexArray& col = problem_.csr.col;
    if (!col.present()) {
      window_.col = {};
      return plan_.simd == simd_kernels().of(problem_.dtype).narrow_sum &&
             problem_.x.row_stride == problem_.width;
    }
    if (col.size == 0) return false;
    if (!col.is_64_bit && !is_sum_or_mean(problem_.output.reduction)) return false;
    window_.col = col;
    col.visit([&](const auto* data) {
      data += window_.first_entry;
      window_.col.data = data;
      if (window_.first_entry + count + kLookahead <= col.size) return;
      auto* copy = reinterpret_cast<std::byte*>(col_.data());
      std::memcpy(copy, data, count * sizeof(*data));
      std::memset(copy + count * sizeof(*data), 0, kLookahead * sizeof(*data));
      window_.col.data = copy;
    });
    return true;
  }

  bool stage_columns(int64_t count) {
    window_.col = {col_.data()};
    return stage_indices(problem_.csr.col, window_.first_entry, count, window_.num_cols, faults_,
                         col_);
  }

  bool reduce_window(int64_t first_entry, int64_t num_rows, int64_t slice) {
    const int64_t count = bounds_[num_rows];
    window_.num_rows = num_rows;
    window_.first_entry = first_entry;
    window_.x = static_cast<const std::byte*>(problem_.x.data) +
                problem_.x.offset(slice, 0) * element_bytes_;
    window_.weights = stage_weights(problem_.dtype, problem_.weights, slice, first_entry, count,
                                    faults_, weights_.data());
    if (window_.weights == nullptr) return false;
    if (plan_.simd != nullptr && (view_columns(count) || stage_columns(count)) &&
        plan_.simd(window_)) {
      return true;
    }
    if (!stage_columns(count)) return false;
    plan_.plain.reduce_window(window_);
    return true;
  }

  bool reduce_short_rows(int64_t first_row, int64_t num_rows) {
    window_.states = nullptr;
    for (int64_t slice = first_slice_; slice < end_slice_; ++slice) {
      window_.output_offset = problem_.output.values.offset(slice, first_row);
      if (!reduce_window(problem_.csr.rowptr[first_row], num_rows, slice)) return false;
    }
    return true;
  }

  // A row that did not fit in a window, or is invalid.
  bool reduce_lone_row(int64_t row) {
    const Span span = checked_span(problem_.csr, row, faults_);
    if (!span.valid || plan_.tasks.is_long(span)) return span.valid;
    states_.resize(2 * plan_.row_bytes);
    std::byte* states = states_.data() + plan_.row_bytes;
    for (int64_t slice = first_slice_; slice < end_slice_; ++slice) {
      if (!reduce_to_states(span, slice, states)) return false;
      plan_.store(states, row, slice);
    }
    return true;
  }

  bool reduce_to_states(Span entries, int64_t slice, std::byte* states) {
    for (int64_t entry = entries.begin; entry < entries.end; entry += kWindowEntries) {
      const bool is_first = entry == entries.begin;
      bounds_[0] = 0;
      bounds_[1] = static_cast<int32_t>(lesser(kWindowEntries, entries.end - entry));
      window_.states = is_first ? states : states_.data();
      if (!reduce_window(entry, 1, slice)) return false;
      if (!is_first) plan_.plain.merge(states, window_.states, problem_.width);
    }
    return true;
  }

  const Plan& plan_;
  const GatherReduce& problem_;
  FaultLog& faults_;
  int64_t first_slice_;
  int64_t end_slice_;
  int64_t element_bytes_;
  ReduceWindow window_;
  std::vector<std::byte> states_;  // of one window and of one row, once they are needed
  std::array<int32_t, kWindowRows + 1> bounds_;
  alignas(kCacheLine) StagedIndices col_;
  alignas(kCacheLine) std::array<std::byte, kWindowEntries * sizeof(int64_t)> weights_;
};

}  // namespace

void run(Context& context, const GatherReduce& problem) {
  const Csr& csr = problem.csr;
  if (csr.num_rows == 0 || problem.width == 0 || problem.num_slices == 0) return;
  if (suits_feature_tiles(problem)) return reduce_by_feature_tiles(context, problem);
  // Finding an entry's row of x costs about as much as adding a dozen features.
  const int64_t least_work = csr.col.present() ? 12 : 4;
  const int64_t work_per_slice =
      (csr.num_rows + csr.num_entries) * (problem.width + least_work) / 4;
  const int64_t slices_per_task = slices_per_task_for(problem, work_per_slice);
  const Plan plan(context, problem, work_per_slice * slices_per_task);
  const ReduceTasks& tasks = plan.tasks;
  const int64_t num_tasks = tasks.size() * ceil_div(problem.num_slices, slices_per_task);
  context.for_each_task(num_tasks, [&](int64_t number, int /*worker*/) {
    const int64_t first_slice = number / tasks.size() * slices_per_task;
    const int64_t end_slice = lesser(first_slice + slices_per_task, problem.num_slices);
    Task task(plan, context.faults(), first_slice, end_slice);
    tasks.run(
        number % tasks.size(), [&](const ReduceTasks::Piece& piece) { task.reduce_piece(piece); },
        [&](int64_t begin, int64_t end) { task.reduce_rows(begin, end); });
    if (should_stream(problem)) simd_kernels().finish_streaming();
  });
  plan.join_long_rows();
}

}  // namespace fastsparse::cpu
