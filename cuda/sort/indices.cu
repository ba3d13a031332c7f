// Conversions and checks of index arrays.
#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/search.cuh"

namespace fastsparse::cuda {
namespace {

// Each thread checks one index and searches for one pointer, so long gaps cost no more than runs.
__global__ void compress_kernel(CompressIndex problem, FaultSink faults) {
  const int64_t thread = thread_index();
  const IndexArray& index = problem.index;
  const int64_t bound = problem.pointers.size - 1;
  if (thread < index.size) {
    const int64_t value = checked_index(index, thread, bound, faults);
    const int64_t previous = thread > 0 ? index[thread - 1] : 0;
    if (value != kNoIndex && value < previous && previous < bound) {
      faults.report({Fault::Kind::kUnsorted, index.name, thread, value, previous, bound - 1});
    }
  }
  if (thread <= bound) problem.pointers.set(thread, lower_bound(index, 0, index.size, thread));
}

constexpr int kExpandedPerLane = 8;

// A warp finds the rows at both ends of its entries, and each lane searches only between them.
__global__ void expand_kernel(ExpandPointers problem, FaultSink faults) {
  const Csr& csr = problem.csr;
  check_pointers(csr, thread_index(), faults);
  const int64_t begin = warp_index() * kWarpSize * kExpandedPerLane;
  if (begin >= csr.num_entries) return;
  const int64_t end = lesser(begin + int64_t{kWarpSize} * kExpandedPerLane, csr.num_entries);
  const Span covered =
      csr.covers_entries ? Span{0, csr.num_entries} : Span{csr.rowptr[0], csr.rowptr[csr.num_rows]};
  int64_t row = warp_row_of_entry(csr, begin);
  const int64_t last_row = warp_row_of_entry(csr, end - 1);
  for (int64_t entry = begin + lane_index(); entry < end; entry += kWarpSize) {
    row = lower_bound(csr.rowptr, row + 1, last_row + 1, entry + 1) - 1;
    problem.index.set(entry, covered.begin <= entry && entry < covered.end ? row : kNoIndex);
  }
}

FS_DEVICE int64_t disorder_at(const InspectPattern& problem, int64_t entry) {
  const Csr& csr = problem.csr;
  const bool column_falls = csr.col[entry] < csr.col[entry - 1];
  if (problem.row.present()) {
    const int64_t row = problem.row[entry];
    const int64_t previous = problem.row[entry - 1];
    if (row < previous) return InspectPattern::kRowsUnsorted;
    return row == previous && column_falls ? InspectPattern::kColumnsUnsorted : 0;
  }
  if (!column_falls) return 0;
  const bool starts_row = csr.rowptr[lower_bound(csr.rowptr, 0, csr.num_rows, entry)] == entry;
  return starts_row ? 0 : InspectPattern::kColumnsUnsorted;
}

__global__ void inspect_kernel(InspectPattern problem, FaultSink faults) {
  const Csr& csr = problem.csr;
  const int64_t entry = thread_index();
  if (!problem.row.present()) check_pointers(csr, entry, faults);
  if (entry >= csr.num_entries) return;
  if (problem.row.present()) checked_index(problem.row, entry, csr.num_rows, faults);
  checked_index(csr.col, entry, csr.num_cols, faults);
  const int64_t found = entry > 0 ? disorder_at(problem, entry) : 0;
  // In a shuffled pattern every other thread finds the same thing, and only the first few say so.
  if (found != 0 && (*static_cast<volatile int64_t*>(problem.findings) & found) == 0) {
    atomicOr(reinterpret_cast<unsigned long long*>(problem.findings), found);
  }
}

__global__ void flatten_kernel(FlattenIndex problem, Box box, FaultSink faults) {
  const int64_t position = thread_index();
  if (!box.contains(position)) return;
  const Coordinates at = box.coordinates(position);
  const int64_t row =
      greater<int64_t>(checked_index(problem.index, position, problem.bound, faults), 0);
  problem.offsets.set(position, (at.slice * problem.bound + row) * problem.width + at.column);
}

}  // namespace

void run(Context& context, const CompressIndex& problem) {
  launch(context, compress_kernel, {greater(problem.index.size, problem.pointers.size)}, problem,
         context.faults());
}

void run(Context& context, const ExpandPointers& problem) {
  const int64_t num_warps =
      ceil_div(problem.csr.num_entries, int64_t{kWarpSize} * kExpandedPerLane);
  launch(context, expand_kernel, {greater(num_warps * kWarpSize, problem.csr.num_rows + 1)},
         problem, context.faults());
}

void run(Context& context, const InspectPattern& problem) {
  context.fill_bytes(problem.findings, 0, sizeof(*problem.findings));
  launch(context, inspect_kernel, {greater(problem.csr.num_entries, problem.csr.rowptr.size)},
         problem, context.faults());
}

void run(Context& context, const FlattenIndex& problem) {
  const Box box(problem.num_slices, problem.length, problem.width);
  launch(context, flatten_kernel, box.threads(), problem, box, context.faults());
}

}  // namespace fastsparse::cuda
