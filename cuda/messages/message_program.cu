// Interprets a message program. All lanes of a warp take the same branches, and the program comes
// among the kernel's parameters, so a call compiles nothing, copies nothing and can be captured.
//
//   job     what a warp takes: the entries at a slot of core/long_rows.h, or 32 rows to check
//   window  32 or more entries of a job, whose rows and indices are read together into tables
//   tile    entries of a window that each step takes together: 128 narrow ones, or one wide one
//   frame   a warp's tables, and its values for one tile; see core/message_slots.h
//   run     elementwise steps of one width, each of which hands its value on in registers
//
// Registers cannot be indexed, so frames lie in shared memory, or in scratch if even that of a
// single entry is too large. Lanes take consecutive elements of a tile's (entries, width) matrices,
// which coalesces loads and keeps the lanes busy at any width.
//
// Jobs divide the entries, not the rows, so hubs and empty rows leave them even. A job has whole
// short rows, after at most one piece of a long row, whose state `join_kernel` merges with the
// others in a fixed order. The jobs that check rows also write the empty ones.
//
// An entry with a bad index gives NaN in every result. A bad pointer, or a bad index of a store,
// leaves unknown results unwritten, so then `join_kernel` makes all of them NaN.
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/messages/program_tile.cuh"
#include "cuda/search.cuh"

namespace fastsparse::cuda::programs {
namespace {

constexpr int kWarpsPerBlock = 4;
constexpr int kJoinThreads = 256;
constexpr int kSharedBytes = 48 << 10;             // what a block may have on any device
constexpr int64_t kScratchFrameBytes = 128 << 20;  // of all warps together

template <class Real>
struct Jobs {
  int64_t num_slots;  // the jobs with entries, which come first
  int64_t count;
  char* frames;        // null if they lie in shared memory
  int64_t* long_rows;  // the one that starts at each slot, or kNoIndex; null if none can
  Real* states;
  bool* has_gaps;
};

static_assert(sizeof(Plan) + sizeof(Jobs<double>) + sizeof(FaultSink) <= 4096,
              "older drivers take no more parameters");

// Where the job of a slot starts: less than a piece before the slot, whatever the pointers hold.
struct Cut {
  int64_t entry;
  int64_t row;
  bool is_in_long_row;
  bool starts_row;
};

FS_DEVICE Cut cut_at(const Plan& plan, int64_t slot) {
  const Csr& csr = plan.rows;
  const int64_t entry = plan.long_rows.entry_at(slot);
  if (entry >= csr.num_entries) return {csr.num_entries, csr.num_rows - 1};
  const int64_t row = warp_row_of_entry(csr, entry);
  const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
  if (span.begin < 0 || span.begin > entry || span.end <= entry) return {entry, row};
  if (!plan.long_rows.is_long(span)) return {span.begin, row};
  const int64_t begin = plan.long_rows.piece_of(span, slot).begin;
  return {begin, row, true, begin == span.begin};
}

// Fills the tables of the window that starts at `first`, for a job that has `rest` entries from
// there on and lies in the rows from `low` to `high`. Returns whether an index is bad.
template <class Real>
FS_DEVICE bool read_window(const Tile<Real>& window, const Plan& plan, int64_t first, int rest,
                           int64_t low, int64_t high) {
  bool met_bad_index = false;
#pragma unroll 1
  for (int i = lane_index(); i < window.size; i += kWarpSize) {
#pragma unroll 2
    for (int k = 0; k < plan.num_indices; ++k) {
      const int64_t row = load_streaming(plan.indices[k].array, first + i);
      const bool is_good = in_range(row, plan.indices[k].bound);
      window.table(k)[i] = is_good ? row : kNoIndex;
      met_bad_index |= !is_good;
    }
    window.table(kByEntry)[i] = first + i;
    const int64_t row = lower_bound(plan.rows.rowptr, low + 1, high + 1, first + i + 1) - 1;
    window.table(kByRow)[i] = row;
    if (i == window.size - 1) {
      const bool goes_on = i + 1 < rest && first + i + 1 < plan.rows.rowptr[row + 1];
      window.table(kByRow)[i + 1] = goes_on ? row : kNoIndex;
    }
  }
  __syncwarp();
  return any_in_warp(met_bad_index);
}

// Reports the bad indices of a tile, and gives their entries NaN in every result.
template <class Real>
FS_DEVICE void poison(const Tile<Real>& tile, const Plan& plan, bool* has_gaps,
                      const FaultSink& faults) {
#pragma unroll 1
  for (int entry = lane_index(); entry < tile.size; entry += kWarpSize) {
#pragma unroll 1
    for (int k = 0; k < plan.num_indices; ++k) {
      if (tile.table(k)[entry] != kNoIndex) continue;
      checked_index(plan.indices[k].array, tile.table(kByEntry)[entry], plan.indices[k].bound,
                    faults);
#pragma unroll 1
      for (int i = 0; i < plan.num_results; ++i) {
        const Result& result = plan.results[i];
        if (result.access == k) *has_gaps = true;
#pragma unroll 1
        for (int feature = 0; feature < result.width; ++feature) {
          tile.at(result.value)[entry * result.width + feature] = NAN;
        }
      }
    }
  }
  __syncwarp();
}

template <class Real>
FS_DEVICE void clear_carries(const Tile<Real>& tile, const Plan& plan) {
#pragma unroll 1
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    if (!result.is_reduction()) continue;
#pragma unroll 1
    for (int feature = lane_index(); feature < result.width; feature += kWarpSize) {
      tile.at(result.carry)[feature] = identity<Real>(result.kind);
    }
  }
}

template <class Real>
FS_DEVICE void write_results(const Tile<Real>& tile, const Plan& plan, int64_t piece_row,
                             Real* state) {
#pragma unroll 1
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    if (result.is_reduction()) {
      visit_reduction<Real>(result.kind,
                            [&](auto combine) { reduce(tile, result, piece_row, state, combine); });
    } else {
      store(tile, result);
    }
  }
  __syncwarp();
}

template <class Real>
FS_DEVICE void run_entries(const Plan& plan, const Jobs<Real>& jobs, int slot, char* frame,
                           const FaultSink& faults) {
  const Cut begin = cut_at(plan, slot);
  const Cut end = cut_at(plan, slot + 1);
  const bool has_piece = jobs.long_rows != nullptr && begin.is_in_long_row;
  if (jobs.long_rows != nullptr && lane_index() == 0) {
    jobs.long_rows[slot] = begin.starts_row ? begin.row : kNoIndex;
  }
  const auto size = static_cast<int>(end.entry - begin.entry);
  const auto tile_at = [&](int entry, int most) {
    auto* tables = reinterpret_cast<int64_t*>(frame + plan.tables_offset);
    return Tile<Real>{reinterpret_cast<Real*>(frame), tables + (entry & (plan.window - 1)),
                      plan.table_stride(), lesser(most, size - entry)};
  };
  clear_carries(tile_at(0, 0), plan);
  bool met_bad_index = false;
#pragma unroll 1
  for (int entry = 0; entry < size; entry += plan.tile) {
    if ((entry & (plan.window - 1)) == 0) {
      met_bad_index = read_window(tile_at(entry, plan.window), plan, begin.entry + entry,
                                  size - entry, begin.row, end.row);
    }
    const Tile<Real> tile = tile_at(entry, plan.tile);
    run_steps(tile, plan);
    if (met_bad_index) [[unlikely]]
      poison(tile, plan, jobs.has_gaps, faults);
    write_results(tile, plan, has_piece ? begin.row : kNoIndex,
                  jobs.states + (has_piece ? int64_t{slot} * plan.state_width : 0));
  }
}

// Checks the pointers of a row for each lane, and writes the reductions of those that are empty.
template <class Real>
FS_DEVICE void check_rows(const Plan& plan, int64_t first_row, bool* has_gaps,
                          const FaultSink& faults) {
  const Csr& csr = plan.rows;
  const int64_t row = first_row + lane_index();
  Span span{0, 1};
  if (row < csr.num_rows) {
    span = checked_span(csr, row, faults);
  } else if (row == 0) {
    span.valid = check_pointer(csr, 0, csr.rowptr[0], 0, faults);
  }
  if (!span.valid) *has_gaps = true;
  const Lanes empty = lanes_where(span.size() == 0);
  if (!empty.any()) return;
#pragma unroll 1
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    if (!result.is_reduction()) continue;
    const Team team = team_for(result.width);
#pragma unroll 1
    for (int lane = team.index_in_warp(); lane < kWarpSize; lane += team.per_warp()) {
      if ((empty.bits >> lane & 1) == 0) continue;
      Real* out = static_cast<Real*>(result.out) + (first_row + lane) * result.width;
#pragma unroll 1
      for (int feature = team.rank(); feature < result.width; feature += team.size()) {
        out[feature] = identity<Real>(result.kind);
      }
    }
  }
}

template <class Real, bool kInSharedMemory>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarpSize, sizeof(Real) == 4 ? 8 : 3)
    program_kernel(const __grid_constant__ Plan plan, Jobs<Real> jobs, FaultSink faults) {
  const auto run_job = [&](int64_t job, char* frame) {
    if (job < jobs.num_slots) {
      run_entries(plan, jobs, static_cast<int>(job), frame, faults);
    } else if (job < jobs.count) {
      check_rows<Real>(plan, (job - jobs.num_slots) * kWarpSize, jobs.has_gaps, faults);
    }
  };
  const int64_t warp = warp_index();
  if constexpr (kInSharedMemory) {
    const int offset = static_cast<int>(threadIdx.x) / kWarpSize * plan.frame_bytes;
    run_job(warp, static_cast<char*>(dynamic_shared_memory()) + offset);
  } else {
#pragma unroll 1
    for (int64_t job = warp; job < jobs.count; job += gridDim.x) {
      run_job(job, jobs.frames + warp * plan.frame_bytes);
    }
  }
}

// Merges the states of one reduction of a long row. A team of lanes takes a state, so the block
// takes at least eight at a time.
template <class Real, class Combine>
FS_DEVICE void join(const Result& result, const Real* states, int state_width, int num_states,
                    Real* out, Combine combine) {
  __shared__ Real totals[kJoinThreads];
  const auto thread = static_cast<int>(threadIdx.x);
  const Team team = team_for(result.width);
  const int num_teams = kJoinThreads >> team.log_size;
  for (int first = 0; first < result.width; first += kWarpSize) {
    const int feature = lesser(first + team.rank(), result.width - 1);
    Real total = identity<Real>(result.kind);
#pragma unroll 8
    for (int i = thread >> team.log_size; i < num_states; i += num_teams) {
      total = combine(total, states[int64_t{i} * state_width + feature]);
    }
    totals[thread] = total;
    __syncthreads();
    if (first + thread == feature) {
      for (int i = 1; i < lesser(num_teams, num_states); ++i) {
        total = combine(total, totals[thread + i * team.size()]);
      }
      out[feature] = total;
    }
    __syncthreads();
  }
}

FS_DEVICE void poison_results(const Plan& plan) {
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    const int64_t rows = result.is_reduction() ? plan.rows.num_rows : plan.rows.num_entries;
    with_floating_type(result.format.dtype, [&]<class T>(T /*type*/) {
      const int64_t num_threads = int64_t{gridDim.x} * kJoinThreads;
      for (int64_t k = thread_index(); k < rows * result.width; k += num_threads) {
        static_cast<T*>(result.out)[k] = faulty_value<T>();
      }
    });
  }
}

// A block for each slot, which has work if a long row starts there.
template <class Real>
__global__ void __launch_bounds__(kJoinThreads)
    join_kernel(const __grid_constant__ Plan plan, Jobs<Real> jobs) {
  if (*jobs.has_gaps) return poison_results(plan);
  const int64_t slot = block_index();
  const int64_t row = jobs.long_rows == nullptr ? kNoIndex : jobs.long_rows[slot];
  if (row == kNoIndex) return;
  const Span slots = plan.long_rows.slots_of({plan.rows.rowptr[row], plan.rows.rowptr[row + 1]});
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    if (!result.is_reduction()) continue;
    visit_reduction<Real>(result.kind, [&](auto combine) {
      join(result, jobs.states + slot * plan.state_width + result.state_offset, plan.state_width,
           static_cast<int>(slots.size()), static_cast<Real*>(result.out) + row * result.width,
           combine);
    });
  }
}

template <class Real>
void launch_program(Context& context, const Plan& plan) {
  const Csr& csr = plan.rows;
  Scratch& scratch = context.scratch();
  Jobs<Real> jobs{};
  if (csr.num_rows > 0) jobs.num_slots = ceil_div(csr.num_entries, plan.long_rows.piece_length());
  jobs.count = jobs.num_slots + ceil_div(greater<int64_t>(csr.num_rows, 1), kWarpSize);
  const bool has_states = jobs.num_slots > 1 && plan.state_width > 0;
  if (has_states) {
    jobs.long_rows = scratch.allocate<int64_t>(jobs.num_slots);
    jobs.states = scratch.allocate<Real>(jobs.num_slots * plan.state_width);
  }
  jobs.has_gaps = scratch.allocate<bool>(1);
  context.fill_bytes(jobs.has_gaps, 0, sizeof(bool));

  if (plan.frame_bytes <= kSharedBytes) {
    const int per_block = lesser(kSharedBytes / plan.frame_bytes, kWarpsPerBlock);
    Threads threads = warps(jobs.count, per_block);
    threads.shared_bytes = int64_t{per_block} * plan.frame_bytes;
    launch(context, program_kernel<Real, true>, threads, plan, jobs, context.faults());
  } else {
    const int64_t num_warps = lesser(jobs.count, kScratchFrameBytes / plan.frame_bytes);
    jobs.frames = scratch.allocate<char>(num_warps * plan.frame_bytes);
    launch(context, program_kernel<Real, false>, warps(num_warps, 1), plan, jobs, context.faults());
  }
  launch(context, join_kernel<Real>,
         {(has_states ? jobs.num_slots : 1) * kJoinThreads, kJoinThreads}, plan, jobs);
}

}  // namespace
}  // namespace fastsparse::cuda::programs

namespace fastsparse::cuda {

void run(Context& context, const MessageProgram& problem) {
  const programs::Plan plan = programs::make_plan(problem, context.tuning());
  if (problem.dtype == DType::kFloat64) return programs::launch_program<double>(context, plan);
  programs::launch_program<float>(context, plan);
}

}  // namespace fastsparse::cuda
