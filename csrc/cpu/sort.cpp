#include <bit>

#include "cpu/counting_sort.h"
#include "cpu/kernels.h"
#include "cpu/partition_sort.h"

namespace fastsparse::cpu {
namespace {

void sort_by_counting(Context& context, const IndexSort& problem) {
  const int64_t length = problem.keys.size;
  IndexOutput pointers = problem.pointers;
  if (!pointers.wanted() && problem.sorted_keys.wanted()) {
    pointers = context.scratch().allocate_indices(problem.bound + 1, length);
  }
  if (suits_partition_sort(problem.keys, problem.bound)) {
    partition_sort(context, problem.keys, problem.bound, nullptr, {pointers, problem.order, {}});
  } else {
    with_counting_sort(context, length, problem.bound, problem.bound, [&](auto sort) {
      sort.sort(problem.keys, {problem.bound}, pointers,
                [&](int64_t first, int64_t count, const int64_t*, const int64_t* destinations) {
                  place_window(problem.order, count, destinations,
                               [=](int64_t i) { return first + i; });
                });
    });
  }
  if (problem.sorted_keys.wanted()) {
    // Writing the keys in order is cheaper than scattering them.
    const Csr runs{pointers.as_input("ptr"), {}, problem.bound, length, length};
    run(context, ExpandPointers{runs, problem.sorted_keys});
  }
}

// For a bound so large that a counter per key value would outweigh the keys.
void sort_by_digits(Context& context, const IndexSort& problem) {
  const int64_t length = problem.keys.size;
  const auto key_bits = static_cast<int>(std::bit_width<uint64_t>(problem.bound - 1));
  const int most_bits = clamped(static_cast<int>(std::bit_width<uint64_t>(length)), 4, 11);
  const auto num_passes = static_cast<int>(ceil_div(key_bits, most_bits));
  const auto bits = static_cast<int>(ceil_div(key_bits, num_passes));
  const int64_t num_buckets = int64_t{1} << bits;

  Scratch& scratch = context.scratch();
  // The last pass writes to the first of each pair.
  const std::array keys{problem.sorted_keys.wanted()
                            ? problem.sorted_keys
                            : scratch.allocate_indices(length, problem.bound),
                        scratch.allocate_indices(length, problem.bound)};
  const std::array orders{problem.order, scratch.allocate_indices(length, length)};
  with_counting_sort(context, length, problem.bound, num_buckets, [&](auto sort) {
    for (int pass = 0; pass < num_passes; ++pass) {
      const int to = (num_passes - 1 - pass) % 2;
      const IndexArray order = orders[1 - to].as_input("order");
      sort.sort(
          pass == 0 ? problem.keys : keys[1 - to].as_input("keys"),
          {num_buckets, pass * bits, num_buckets - 1}, {},
          [&](int64_t first, int64_t count, const int64_t* staged, const int64_t* destinations) {
            place_window(keys[to], count, destinations, [=](int64_t i) { return staged[i]; });
            place_window(orders[to], count, destinations,
                         [=](int64_t i) { return pass == 0 ? first + i : order[first + i]; });
          });
    }
  });
}

}  // namespace

void run(Context& context, const IndexSort& problem) {
  if (problem.pointers.wanted() || problem.bound <= 4 * problem.keys.size + 1024) {
    sort_by_counting(context, problem);
  } else {
    sort_by_digits(context, problem);
  }
}

void run(Context& context, const Transpose& problem) {
  const Csr& csr = problem.csr;
  check_pointers(context, csr);
  if (suits_partition_sort(csr.col, csr.num_cols) && !needs_64_bits(csr.num_rows)) {
    return partition_sort(context, csr.col, csr.num_cols, &csr,
                          {problem.colptr, problem.order, problem.row});
  }
  with_counting_sort(context, csr.num_entries, csr.num_cols, csr.num_cols, [&](auto sort) {
    sort.sort(csr.col, {csr.num_cols}, problem.colptr,
              [&](int64_t first, int64_t count, const int64_t*, const int64_t* destinations) {
                StagedIndices rows;
                expand_rows(csr, first, first + count, rows.data());
                place_window(problem.row, count, destinations, [&](int64_t i) { return rows[i]; });
                place_window(problem.order, count, destinations,
                             [=](int64_t i) { return first + i; });
              });
  });
}

}  // namespace fastsparse::cpu
