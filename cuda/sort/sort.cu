// The stable sort of bounded keys, and the problems that start with one.
#include "cuda/coordinates.cuh"
#include "cuda/device_wide.h"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/reduce/atomic_scatter.h"
#include "cuda/search.cuh"

namespace fastsparse::cuda {
namespace {

// In scratch memory. A faulty key has become `bound`, so it lies behind the last group; as it was,
// a sort on the low bits alone would mix it in with valid keys.
struct Sorted {
  IndexArray keys;
  IndexArray order;
};

template <class Word>
__global__ void number_keys_kernel(IndexArray keys, int64_t bound, KeyedValues<Word> pairs,
                                   FaultSink faults) {
  const int64_t position = thread_index();
  if (position >= keys.size) return;
  const int64_t key = checked_index(keys, position, bound, faults);
  pairs.keys[position] = static_cast<Word>(key == kNoIndex ? bound : key);
  pairs.values[position] = static_cast<Word>(position);
}

template <class Word>
Sorted sort_as(Context& context, const IndexArray& keys, int64_t bound) {
  KeyedValues<Word> pairs{context.scratch().allocate<Word>(keys.size),
                          context.scratch().allocate<Word>(keys.size)};
  launch(context, number_keys_kernel<Word>, {keys.size}, keys, bound, pairs, context.faults());
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(bound)));
  pairs = radix_sort(context, pairs, keys.size, bits);
  constexpr bool kIs64Bit = sizeof(Word) == 8;
  return {{pairs.keys, keys.size, kIs64Bit, keys.name},
          {pairs.values, keys.size, kIs64Bit, "order"}};
}

Sorted sort(Context& context, const IndexArray& keys, int64_t bound) {
  return needs_64_bits(greater(bound, keys.size)) ? sort_as<uint64_t>(context, keys, bound)
                                                  : sort_as<uint32_t>(context, keys, bound);
}

// What to write from a sort. Every output is optional.
struct SortOutputs {
  int64_t bound = 0;
  IndexOutput order;
  IndexOutput keys;
  IndexOutput pointers;
  IndexArray payload;  // one number per key, for `sorted_payload`
  IndexOutput sorted_payload;
};

__global__ void write_sorted_kernel(Sorted sorted, SortOutputs outputs) {
  const int64_t thread = thread_index();
  if (outputs.pointers.wanted() && thread <= outputs.bound) {
    outputs.pointers.set(thread, lower_bound(sorted.keys, 0, sorted.keys.size, thread));
  }
  if (thread >= sorted.keys.size) return;
  if (outputs.keys.wanted()) {
    const int64_t key = lesser(sorted.keys[thread], outputs.bound - 1);
    outputs.keys.set(thread, greater<int64_t>(key, 0));
  }
  if (!outputs.order.wanted()) return;
  const int64_t source = sorted.order[thread];
  outputs.order.set(thread, source);
  if (outputs.sorted_payload.wanted()) outputs.sorted_payload.set(thread, outputs.payload[source]);
}

void write_sorted(Context& context, const Sorted& sorted, const SortOutputs& outputs) {
  const bool writes_entries = outputs.order.wanted() || outputs.keys.wanted();
  const int64_t count = greater(writes_entries ? sorted.keys.size : 0,
                                outputs.pointers.wanted() ? outputs.bound + 1 : 0);
  launch(context, write_sorted_kernel, {count}, sorted, outputs);
}

}  // namespace

void run(Context& context, const IndexSort& problem) {
  write_sorted(context, sort(context, problem.keys, problem.bound),
               {.bound = problem.bound,
                .order = problem.order,
                .keys = problem.sorted_keys,
                .pointers = problem.pointers});
}

// The entries are in row order already, so a stable sort on the column's bits is enough.
void run(Context& context, const Transpose& problem) {
  const Csr& csr = problem.csr;
  const IndexOutput rows = context.scratch().allocate_indices(csr.num_entries, csr.num_rows);
  run(context, ExpandPointers{csr, rows});
  write_sorted(context, sort(context, csr.col, csr.num_cols),
               {.bound = csr.num_cols,
                .order = problem.order,
                .pointers = problem.colptr,
                .payload = rows.as_input("row"),
                .sorted_payload = problem.row});
}

void run(Context& context, const Scatter& problem) {
  if (scatter_by_atomics(context, problem)) return;
  const Sorted sorted = sort(context, problem.index, problem.num_groups);
  const IndexOutput pointers =
      context.scratch().allocate_indices(problem.num_groups + 1, problem.index.size);
  write_sorted(context, sorted, {.bound = problem.num_groups, .pointers = pointers});
  run(context, problem.over(problem.groups(pointers.as_input("ptr"), sorted.order)));
}

}  // namespace fastsparse::cuda
