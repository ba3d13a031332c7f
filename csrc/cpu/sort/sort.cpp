// Stable sorts by counting. Many scattered keys are first partitioned by their high bits, and a
// bound far above the length is sorted digit by digit, so it needs no memory of its size. A private
// sort for each thread gains nothing, since the join costs what the shared cache lines did.
#include <bit>

#include "cpu/kernels.h"
#include "cpu/sort/counting_sort.h"
#include "cpu/sort/partition_sort.h"

namespace fastsparse::cpu {
namespace {

FS_INLINE void prefetch_element(const IndexOutput& output, int64_t position) {
  prefetch(output.data, position << (output.is_64_bit ? 3 : 2));
}

// What CountingSort writes for each key.
struct PlacePosition {
  IndexOutput order;

  FS_INLINE void prefetch(int64_t to) const { prefetch_element(order, to); }
  FS_INLINE void place(int64_t position, int64_t /*key*/, int64_t to) const {
    order.set(to, position);
  }
};

struct PlaceKey {
  IndexOutput keys;
  IndexOutput order;
  IndexArray earlier_order;  // absent in the first pass

  FS_INLINE void prefetch(int64_t /*to*/) const {}  // a digit's few buckets stay in the cache

  FS_INLINE void place(int64_t position, int64_t key, int64_t to) const {
    keys.set(to, key);
    order.set(to, earlier_order.present() ? earlier_order[position] : position);
  }
};

template <class Index>
class PlaceEntry {
 public:
  PlaceEntry(const Transpose& problem, int64_t first, int64_t count)
      : row_(static_cast<Index*>(problem.row.data)),
        order_(static_cast<Index*>(problem.order.data)),
        first_(first) {
    expand_rows(problem.csr, first, first + count, rows_.data());
  }

  FS_INLINE void prefetch(int64_t to) const {
    cpu::prefetch(row_ + to);
    cpu::prefetch(order_ + to);
  }

  FS_INLINE void place(int64_t position, int64_t /*key*/, int64_t to) const {
    row_[to] = rows_[position - first_];
    order_[to] = static_cast<Index>(position);
  }

 private:
  Index* row_;
  Index* order_;
  int64_t first_;
  std::array<Index, kWindowEntries> rows_;
};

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
      sort.sort(problem.keys, WholeKey{problem.bound}, pointers,
                [&](int64_t, int64_t) { return PlacePosition{problem.order}; });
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
      const IndexArray order = pass == 0 ? IndexArray{} : orders[1 - to].as_input("order");
      sort.sort(pass == 0 ? problem.keys : keys[1 - to].as_input("keys"),
                Digit{num_buckets, pass * bits, num_buckets - 1}, {},
                [&](int64_t, int64_t) { return PlaceKey{keys[to], orders[to], order}; });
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
    problem.order.visit([&]<class Index>(Index*) {
      sort.sort(csr.col, WholeKey{csr.num_cols}, problem.colptr, [&](int64_t first, int64_t count) {
        return PlaceEntry<Index>(problem, first, count);
      });
    });
  });
}

}  // namespace fastsparse::cpu
