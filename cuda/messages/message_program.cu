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
  int64_t first_slot;  // the jobs before it check rows
  int64_t count;
  char* frames;        // null if they lie in shared memory
  int64_t* long_rows;  // the one that each slot has a piece of, or kNoIndex; null without states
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
};

FS_DEVICE Cut cut_at(const Plan& plan, int64_t slot) {
  const Csr& csr = plan.rows;
  const int64_t entry = plan.long_rows.entry_at(slot);
  if (entry >= csr.num_entries) return {csr.num_entries, csr.num_rows - 1};
  const int64_t row = warp_row_of_entry(csr, entry);
  const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
  if (span.begin < 0 || span.begin > entry || span.end <= entry || span.end > csr.num_entries) {
    return {entry, row};
  }
  if (!plan.long_rows.is_long(span)) return {span.begin, row};
  return {plan.long_rows.piece_of(span, slot).begin, row, true};
}

// Fills the tables of the window at entry `first`, in the job between two cuts. Returns whether an
// index is bad.
template <class Real>
FS_DEVICE bool read_window(const Tile<Real>& window, const Plan& plan, int64_t first,
                           const Cut& begin, const Cut& end) {
  const IndexArray& rowptr = plan.rows.rowptr;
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
    const int64_t row = lower_bound(rowptr, begin.row + 1, end.row + 1, first + i + 1) - 1;
    int64_t* rows = window.table(kByRow);
    rows[i] = row;
    if (i == 0) rows[-1] = first > greater(begin.entry, rowptr[row]) ? row : kNoIndex;
    if (i == window.size - 1) {
      rows[i + 1] = first + i + 1 < lesser(end.entry, rowptr[row + 1]) ? row : kNoIndex;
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
FS_DEVICE void write_results(const Tile<Real>& tile, const Plan& plan, int64_t piece_row,
                             Real* state) {
#pragma unroll 1
  for (int i = 0; i < plan.num_results; ++i) {
    const Result& result = plan.results[i];
    if (result.is_reduction()) {
      reduce(tile, result, piece_row, state);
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
  const int64_t piece_row = begin.is_in_long_row ? begin.row : kNoIndex;
  if (jobs.long_rows != nullptr && lane_index() == 0) jobs.long_rows[slot] = piece_row;
  const auto size = static_cast<int>(end.entry - begin.entry);
  const auto tile_at = [&](int entry, int most) {
    auto* tables = reinterpret_cast<int64_t*>(frame + plan.tables_offset);
    return Tile<Real>{reinterpret_cast<Real*>(frame), tables + (entry & (plan.window - 1)),
                      plan.table_stride(), lesser(most, size - entry)};
  };
  bool met_bad_index = false;
#pragma unroll 1
  for (int entry = 0; entry < size; entry += plan.tile) {
    if ((entry & (plan.window - 1)) == 0) {
      met_bad_index =
          read_window(tile_at(entry, plan.window), plan, begin.entry + entry, begin, end);
    }
    const Tile<Real> tile = tile_at(entry, plan.tile);
    run_steps(tile, plan);
    if (met_bad_index) [[unlikely]]
      poison(tile, plan, jobs.has_gaps, faults);
    write_results(tile, plan, piece_row, jobs.states + int64_t{slot} * plan.state_width);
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
    if (job < jobs.first_slot) {
      check_rows<Real>(plan, job * kWarpSize, jobs.has_gaps, faults);
    } else if (job < jobs.count) {
      run_entries(plan, jobs, static_cast<int>(job - jobs.first_slot), frame, faults);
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

// Merges one reduction of a long row, as the `rank`-th of the row's blocks, which share out the
// features. Teams of threads take a state each, so there are up to 32 if the row is very long.
template <class Real, class Combine>
FS_DEVICE void join(const Result& result, const Real* states, int state_width, int num_states,
                    int rank, Real* out, Combine combine) {
  constexpr int kInFlight = 8;
  __shared__ Real totals[kJoinThreads];
  const int num_teams = team_for((num_states + kInFlight - 1) / kInFlight).size();
  const int team_size = kJoinThreads / num_teams;
  const int team = static_cast<int>(threadIdx.x) / team_size;
  for (int first = rank * team_size; first < result.width; first += num_states * team_size) {
    const int feature = first + static_cast<int>(threadIdx.x) % team_size;
    const int end = feature < result.width ? num_states : 0;
    Real total = identity<Real>(result.kind);
#pragma unroll kInFlight
    for (int i = team; i < end; i += num_teams) {
      total = combine(total, states[int64_t{i} * state_width + feature]);
    }
    totals[threadIdx.x] = total;
    __syncthreads();
    if (team == 0 && feature < result.width) {
      for (int i = 1; i < num_teams; ++i)
        total = combine(total, totals[i * team_size + threadIdx.x]);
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

// A block for each slot, which has work if the slot has a piece of a long row.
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
      join(result, jobs.states + slots.begin * plan.state_width + result.state_offset,
           plan.state_width, static_cast<int>(slots.size()), static_cast<int>(slot - slots.begin),
           static_cast<Real*>(result.out) + row * result.width, combine);
    });
  }
}

template <class Real>
void launch_program(Context& context, const Plan& plan) {
  const Csr& csr = plan.rows;
  Scratch& scratch = context.scratch();
  const int64_t num_slots =
      csr.num_rows == 0 ? 0 : ceil_div(csr.num_entries, plan.long_rows.piece_length());
  Jobs<Real> jobs{.first_slot = ceil_div(greater<int64_t>(csr.num_rows, 1), kWarpSize)};
  jobs.count = jobs.first_slot + num_slots;
  const bool has_states = num_slots > 1 && plan.state_width > 0;
  if (has_states) {
    jobs.long_rows = scratch.allocate<int64_t>(num_slots);
    jobs.states = scratch.allocate<Real>(num_slots * plan.state_width);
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
  launch(context, join_kernel<Real>, {(has_states ? num_slots : 1) * kJoinThreads, kJoinThreads},
         plan, jobs);
}

}  // namespace
}  // namespace fastsparse::cuda::programs

namespace fastsparse::cuda {

void run(Context& context, const MessageProgram& problem) {
  programs::require_supported(problem, context.operator_name());
  const programs::Plan plan = programs::make_plan(problem, context.tuning());
  if (problem.dtype == DType::kFloat64) return programs::launch_program<double>(context, plan);
  programs::launch_program<float>(context, plan);
}

}  // namespace fastsparse::cuda
