// A warp walks each row, 32 entries at a time. Columns may come in any order, so there is no
// search.
#include "cuda/device_wide.h"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda {
namespace {

// The column of the calling lane's entry among the 32 from `first`. It is kNoIndex past the end of
// the row and for a faulty entry, which is dropped.
FS_DEVICE int64_t lane_column(const Csr& csr, Span span, int64_t first, const FaultSink& faults) {
  const int64_t entry = first + lane_index();
  return entry < span.end ? checked_index(csr.col, entry, csr.num_cols, faults) : kNoIndex;
}

// `lengths` has one number more than there are rows, which the scan turns into the total.
__global__ void count_kernel(CountDiagonalEdit problem, int64_t* lengths, FaultSink faults) {
  const Csr& csr = problem.csr;
  const int64_t row = warp_index();
  if (row > csr.num_rows) return;
  const Span span = row < csr.num_rows ? checked_span(csr, row, faults) : Span{};
  const int64_t on_diagonal = problem.diagonal.column_in(row);
  int64_t length = problem.inserts && problem.diagonal.crosses(row) ? 1 : 0;
  for (int64_t first = span.begin; first < span.end; first += kWarpSize) {
    const int64_t column = lane_column(csr, span, first, faults);
    length += lanes_where(column != kNoIndex && column != on_diagonal).count();
  }
  if (lane_index() == 0) lengths[row] = length;
}

__global__ void write_pointers_kernel(CountDiagonalEdit problem, const int64_t* sums) {
  const int64_t row = thread_index();
  if (row > problem.csr.num_rows) return;
  // Faulty pointers can make rows overlap, and count an entry many times.
  const int64_t most = problem.csr.num_entries + (problem.inserts ? problem.diagonal.length : 0);
  const int64_t pointer = lesser(sums[row], most);
  problem.new_rowptr.set(row, pointer);
  if (row == problem.csr.num_rows) *problem.new_num_entries = pointer;
}

// Writes one entry of the result. Its value is number `source` of `values`, and `origin` is its
// place in the destinations.
template <class Word>
FS_DEVICE void place_entry(const ApplyDiagonalEdit& problem, int64_t target, int64_t column,
                           const void* values, int64_t source, int64_t origin) {
  if (!in_range(target, problem.new_num_entries)) return;
  if (problem.new_col.wanted()) problem.new_col.set(target, column);
  if (problem.destinations.wanted()) problem.destinations.set(origin, target);
  const int64_t words = problem.value_bytes / int64_t{sizeof(Word)};
  for (int64_t word = 0; word < words; ++word) {
    static_cast<Word*>(problem.new_values)[target * words + word] =
        static_cast<const Word*>(values)[source * words + word];
  }
}

template <class Word>
__global__ void apply_kernel(ApplyDiagonalEdit problem, FaultSink faults) {
  const Csr& csr = problem.counted.csr;
  const Diagonal& diagonal = problem.counted.diagonal;
  const int64_t row = warp_index();
  if (row >= csr.num_rows) return;
  const Span span = checked_span(csr, row, faults);
  const int64_t on_diagonal = diagonal.column_in(row);
  const auto insert_at = [&](int64_t target) {
    if (lane_index() > 0) return;
    const int64_t position = row - diagonal.first_row;
    place_entry<Word>(problem, target, on_diagonal, problem.diagonal_values, position,
                      csr.num_entries + position);
  };

  bool owes_insertion = problem.counted.inserts && diagonal.crosses(row);
  int64_t next = problem.counted.new_rowptr.as_input(nullptr)[row];
  for (int64_t first = span.begin; first < span.end; first += kWarpSize) {
    const int64_t column = lane_column(csr, span, first, faults);
    const bool is_kept = column != kNoIndex && column != on_diagonal;
    const Lanes kept = lanes_where(is_kept);
    const Lanes beyond = lanes_where(owes_insertion && column > on_diagonal);
    int64_t target = next + kept.count_below(lane_index());
    if (beyond.any()) {
      insert_at(next + kept.count_below(beyond.first()));
      owes_insertion = false;
      if (lane_index() >= beyond.first()) ++target;
      ++next;
    }
    const int64_t entry = first + lane_index();
    if (is_kept) place_entry<Word>(problem, target, column, problem.values, entry, entry);
    next += kept.count();
  }
  if (owes_insertion) insert_at(next);
}

}  // namespace

void run(Context& context, const CountDiagonalEdit& problem) {
  const int64_t num_pointers = problem.csr.num_rows + 1;
  auto* lengths = context.scratch().allocate<int64_t>(num_pointers);
  launch(context, count_kernel, warps(num_pointers), problem, lengths, context.faults());
  exclusive_sum(context, lengths, num_pointers);
  launch(context, write_pointers_kernel, {num_pointers}, problem, lengths);
}

void run(Context& context, const ApplyDiagonalEdit& problem) {
  if (const IndexOutput& destinations = problem.destinations; destinations.wanted()) {
    static_assert(kNoIndex == -1);
    context.fill_bytes(destinations.data, 0xff,
                       destinations.size * (destinations.is_64_bit ? 8 : 4));
  }
  const int word_bytes =
      widest_access(problem.value_bytes, address_of(problem.values),
                    address_of(problem.diagonal_values), address_of(problem.new_values));
  visit_word(word_bytes, [&]<class Word>() {
    launch(context, apply_kernel<Word>, warps(problem.counted.csr.num_rows), problem,
           context.faults());
  });
}

}  // namespace fastsparse::cuda
