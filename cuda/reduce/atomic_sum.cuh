// Sums terms into groups without a sort. They are added in fixed point, so the bits repeat. That
// takes four steps: clear the tables, find each target's largest magnitude, add, and store.
//
//   small input   A block takes a run of rows through all the steps in shared memory. If there are
//                 several runs, a second kernel joins their sums.
//   large input   Each step is a launch, with a thread for each term and tables in device memory.
//
// `Terms` has the type `Element` of the result, and for the coordinates of a term:
//   read(at)    gives the Term. It has no branch, so that several reads overlap
//   report(at)  reports its index if that is bad
#pragma once

#include "core/checked.h"
#include "core/reducers.h"
#include "cuda/reduce/atomics.cuh"
#include "cuda/reduce/fixed_point.cuh"

namespace fastsparse::cuda {

template <class T>
struct Term {
  int64_t group;  // or kNoIndex, which leaves the term out
  Accumulator<T> value;
  bool is_faulty;
};

// output[s, g, k] = the sum or mean of the terms (s, r, k) that are in group g. In a mean, the
// group depends on the row alone.
struct AtomicSum {
  int64_t num_slices = 1;
  int64_t num_rows = 0;
  int64_t width = 0;
  int64_t num_groups = 0;
  ReduceOutput output;

  FS_INLINE bool counts() const { return is_mean(output.reduction); }
  FS_INLINE int64_t num_targets() const { return num_slices * num_groups * width; }

  FS_DEVICE int64_t target(int64_t slice, int64_t group, int64_t column) const {
    return (slice * num_groups + group) * width + column;
  }
};

namespace atomic_sum {

template <class T>
using Format = FixedPoint<Accumulator<T>>;

template <class T>
using Total = typename Format<T>::Total;

// Sums of some of the rows each, by copy and then by target; and counts, by copy and then by group.
template <class T>
struct PartialSums {
  int64_t num_copies = 0;
  Total<T>* sums = nullptr;
  AtomicWord* counts = nullptr;

  FS_DEVICE Total<T> sum(int64_t place) const { return sums[place]; }
};

// The same in fixed point. Zeros at first.
template <class T>
struct Tables {
  int64_t num_copies = 0;
  AtomicWord* words = nullptr;
  AtomicWord* counts = nullptr;
  uint32_t* magnitudes = nullptr;
  int log_terms = 0;

  FS_DEVICE Format<T> format(int64_t place) const {
    return format_at<Accumulator<T>>(magnitudes, place, log_terms);
  }

  FS_DEVICE Total<T> sum(int64_t place) const {
    typename Format<T>::Words sum;
#pragma unroll
    for (int i = 0; i < Format<T>::kWords; ++i) sum.word[i] = words[place * Format<T>::kWords + i];
    return format(place).decode(sum);
  }
};

template <class T>
FS_DEVICE void store(const AtomicSum& problem, Coordinates at, Total<T> sum, AtomicWord count) {
  Sum<T>::store(static_cast<Accumulator<T>>(sum), static_cast<int64_t>(count), problem.output,
                problem.output.values.offset(at.slice, at.row) + at.column);
}

// A team joins the copies of one target, in a fixed order.
template <class T, class Partial>
__global__ void store_sums_kernel(AtomicSum problem, Box targets, Partial partial, Team team) {
  const int64_t target = thread_index() >> team.log_size;
  const Coordinates at = targets.coordinates(target);
  const int num_copies = targets.contains(target) ? static_cast<int>(partial.num_copies) : 0;
  Total<T> sum = 0;
  AtomicWord count = 0;
#pragma unroll 4
  for (int copy = team.rank(); copy < num_copies; copy += team.size()) {
    sum = plus(sum, partial.sum(copy * problem.num_targets() + target));
    if (problem.counts()) count += partial.counts[copy * problem.num_groups + at.row];
  }
#pragma unroll 1
  for (int distance = 1; distance < team.size(); distance *= 2) {
    sum = plus(sum, exchange(sum, distance));
    count += exchange(count, distance);
  }
  if (targets.contains(target) && team.rank() == 0) store<T>(problem, at, sum, count);
}

template <class T, class Partial>
void store_sums(Context& context, const AtomicSum& problem, const Partial& partial) {
  constexpr int kCopiesPerLane = 8;
  const Team team{lesser(floor_log2(partial.num_copies / kCopiesPerLane), kLogWarpSize)};
  launch(context, store_sums_kernel<T, Partial>, {problem.num_targets() << team.log_size}, problem,
         Box(problem.num_slices, problem.num_groups, problem.width), partial, team);
}

inline constexpr int kLogMostTerms = 12;  // of a block
inline constexpr int kRowsPerThread = 8;
inline constexpr int kLeastThreads = 128;
inline constexpr int kMostThreads = (1 << kLogMostTerms) / kRowsPerThread;
inline constexpr int kLogTargetsPerBlock = 11;  // which is 48 KB for a mean in float64
inline constexpr int kLogWidestTile = 3;

// A block takes a run of rows, a range of groups and a tile of one slice's columns.
struct BlockPlan {
  explicit BlockPlan(const AtomicSum& problem)
      // Each further range reads the rows again, so the tile narrows first.
      : tile{clamped(kLogTargetsPerBlock - ceil_log2(problem.num_groups), 0,
                     lesser(ceil_log2(problem.width), kLogWidestTile))},
        num_threads(static_cast<int>(clamped<int64_t>(
            int64_t{tile.size()} << ceil_log2(ceil_div(problem.num_rows, kRowsPerThread)),
            kLeastThreads, kMostThreads))),
        groups_per_block(static_cast<int>(
            lesser<int64_t>(problem.num_groups, (1 << kLogTargetsPerBlock) / tile.size()))),
        log_terms(lesser(ceil_log2(problem.num_rows), kLogMostTerms)),
        num_runs(ceil_div(problem.num_rows, rows_per_block)),
        tiles_per_slice(ceil_div(problem.width, tile.size())),
        blocks(num_runs, ceil_div(problem.num_groups, groups_per_block),
               problem.num_slices * ceil_div(problem.width, tile.size())) {}

  Team tile;  // a lane for each column
  int num_threads;
  int rows_per_block = num_threads / tile.size() * kRowsPerThread;
  int groups_per_block;
  int log_terms;  // no target of a block gets more than 2^log_terms
  int64_t num_runs;
  Divisor tiles_per_slice;
  Box blocks;
};

// A block's tables. Shared memory has atomic sums of 32 bits only, so each word lies in two halves.
template <class T>
class SharedTables {
 public:
  using Words = typename Format<T>::Words;

  FS_INLINE static int num_halves(const BlockPlan& plan) {
    return plan.groups_per_block * (1 + (1 + 2 * Format<T>::kWords) * plan.tile.size());
  }

  // The whole block calls this together.
  FS_DEVICE explicit SharedTables(const BlockPlan& plan)
      : size_(plan.groups_per_block * plan.tile.size()),
        log_terms_(plan.log_terms),
        counts_(static_cast<uint32_t*>(dynamic_shared_memory())),
        magnitudes_(counts_ + plan.groups_per_block),
        halves_(magnitudes_ + size_) {
    for (int i = static_cast<int>(threadIdx.x); i < num_halves(plan); i += plan.num_threads) {
      counts_[i] = 0;
    }
    __syncthreads();
  }

  FS_DEVICE int size() const { return size_; }
  FS_DEVICE uint32_t* count(int group) const { return counts_ + group; }
  FS_DEVICE uint32_t* magnitude(int place) const { return magnitudes_ + place; }

  FS_DEVICE Format<T> format(int place) const {
    return format_at<Accumulator<T>>(magnitudes_, place, log_terms_);
  }

  FS_DEVICE void add(int place, const Words& words) const {
#pragma unroll
    for (int i = 0; i < Format<T>::kWords; ++i) {
      const auto lower = static_cast<uint32_t>(words.word[i]);
      const uint32_t carry = atomicAdd(half(2 * i, place), lower) + lower < lower ? 1 : 0;
      atomicAdd(half(2 * i + 1, place), static_cast<uint32_t>(words.word[i] >> 32) + carry);
    }
  }

  FS_DEVICE Total<T> sum(int place) const {
    Words sum;
#pragma unroll
    for (int i = 0; i < Format<T>::kWords; ++i) {
      sum.word[i] = uint64_t{*half(2 * i + 1, place)} << 32 | *half(2 * i, place);
    }
    return format(place).decode(sum);
  }

 private:
  FS_DEVICE uint32_t* half(int number, int place) const {
    const int offset = number * size_ + place;
    return halves_ + offset;
  }

  int size_;
  int log_terms_;
  uint32_t* counts_;
  uint32_t* magnitudes_;
  uint32_t* halves_;
};

// One thread's terms, from consecutive rows of one column.
template <class T>
struct OwnTerms {
  static constexpr int kElsewhere = -1;

  int places[kRowsPerThread];  // in the block's tables
  Accumulator<T> values[kRowsPerThread];

  template <class Terms>
  FS_DEVICE OwnTerms(const Terms& terms, const AtomicSum& problem, const BlockPlan& plan,
                     Coordinates first, int64_t first_group) {
    // A term past the end reads the last one, and is left out.
    const auto at = [&](int i) {
      return Coordinates{first.slice, lesser(first.row + i, problem.num_rows - 1),
                         lesser(first.column, problem.width - 1)};
    };
    bool met_fault = false;
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      const Term<T> term = terms.read(at(i));
      const int64_t group = term.group - first_group;
      const bool is_here = (first.row + i < problem.num_rows) & (first.column < problem.width) &
                           in_range(group, plan.groups_per_block);
      places[i] =
          is_here ? static_cast<int>(group) * plan.tile.size() + plan.tile.rank() : kElsewhere;
      values[i] = term.value;
      met_fault |= term.is_faulty;
    }
    if (met_fault) [[unlikely]] {
#pragma unroll 1
      for (int i = 0; i < kRowsPerThread; ++i) terms.report(at(i));
    }
  }

  FS_DEVICE void raise_magnitudes(const SharedTables<T>& tables) const {
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      if (places[i] == kElsewhere) continue;
      atomicMax(tables.magnitude(places[i]), magnitude_bits(values[i]));
    }
  }

  // Neighbours in one group, as in pooling, share their atomics.
  FS_DEVICE void add_to(const SharedTables<T>& tables, Team tile, bool counts) const {
    typename Format<T>::Words sum{};
    uint32_t count = 0;
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      if (places[i] == kElsewhere) continue;
      const auto words = tables.format(places[i]).encode(values[i]);
#pragma unroll
      for (int j = 0; j < Format<T>::kWords; ++j) sum.word[j] += words.word[j];
      ++count;
      if (i + 1 < kRowsPerThread && places[i + 1] == places[i]) continue;
      tables.add(places[i], sum);
      if (counts && tile.rank() == 0) atomicAdd(tables.count(places[i] >> tile.log_size), count);
      sum = {};
      count = 0;
    }
  }
};

template <class Terms, class T = typename Terms::Element>
__global__ void __launch_bounds__(kMostThreads)
    block_sum_kernel(Terms terms, AtomicSum problem, BlockPlan plan, PartialSums<T> partial) {
  const auto [run, range, flat_tile] = plan.blocks.coordinates(block_index());
  const auto [slice, tile] = plan.tiles_per_slice.divide(flat_tile);
  const int64_t column = (tile << plan.tile.log_size) + plan.tile.rank();
  const int64_t first_row =
      run * plan.rows_per_block + int64_t{threadIdx.x >> plan.tile.log_size} * kRowsPerThread;
  const int64_t first_group = range * plan.groups_per_block;

  const OwnTerms<T> own(terms, problem, plan, {slice, first_row, column}, first_group);
  const SharedTables<T> tables(plan);
  if constexpr (!std::is_integral_v<T>) {
    own.raise_magnitudes(tables);
    __syncthreads();
  }
  own.add_to(tables, plan.tile, problem.counts());
  __syncthreads();

  if (column >= problem.width) return;
#pragma unroll 1
  for (int place = static_cast<int>(threadIdx.x); place < tables.size();
       place += plan.num_threads) {
    const int64_t group = first_group + (place >> plan.tile.log_size);
    if (group >= problem.num_groups) return;
    const Total<T> sum = tables.sum(place);
    const uint32_t count = *tables.count(place >> plan.tile.log_size);
    if (plan.num_runs == 1) {
      store<T>(problem, {slice, group, column}, sum, count);
      continue;
    }
    partial.sums[run * problem.num_targets() + problem.target(slice, group, column)] = sum;
    if (problem.counts() && slice == 0 && column == 0) {
      partial.counts[run * problem.num_groups + group] = count;
    }
  }
}

template <class Terms, class T = typename Terms::Element>
void sum_in_shared_memory(Context& context, const Terms& terms, const AtomicSum& problem,
                          const BlockPlan& plan) {
  PartialSums<T> partial{plan.num_runs};
  if (plan.num_runs > 1) {
    partial.sums = context.scratch().allocate<Total<T>>(plan.num_runs * problem.num_targets());
    if (problem.counts()) {
      partial.counts = context.scratch().allocate<AtomicWord>(plan.num_runs * problem.num_groups);
    }
  }
  launch(context, block_sum_kernel<Terms>,
         {plan.blocks.threads().count * plan.num_threads, plan.num_threads,
          SharedTables<T>::num_halves(plan) * int64_t{sizeof(uint32_t)}},
         terms, problem, plan, partial);
  if (plan.num_runs != 1) store_sums<T>(context, problem, partial);
}

// The columns that the tables hold at one time, with a thread for each of their terms.
struct Pass {
  AtomicSum problem;  // cut down to those columns
  int64_t first_column;
  Box terms;
  Copies copies;
};

// Calls `take(at, term, place)` with the calling thread's term, unless it has none.
template <class Terms, class Take>
FS_DEVICE void take_own_term(const Terms& terms, const Pass& pass, Take take) {
  if (!pass.terms.contains(thread_index())) return;
  const Coordinates at = pass.terms.coordinates(thread_index());
  const Coordinates source{at.slice, at.row, pass.first_column + at.column};
  const auto term = terms.read(source);
  if (term.is_faulty) [[unlikely]] {
    terms.report(source);
  }
  if (term.group == kNoIndex) return;
  take(at, term,
       pass.copies.of(at.row) * pass.problem.num_targets() +
           pass.problem.target(at.slice, term.group, at.column));
}

template <class Terms, class T = typename Terms::Element>
__global__ void magnitude_kernel(Terms terms, Pass pass, Tables<T> tables) {
  take_own_term(terms, pass, [&](Coordinates /*at*/, const Term<T>& term, int64_t place) {
    raise_to(tables.magnitudes + place, magnitude_bits(term.value));
  });
}

template <class Terms, class T = typename Terms::Element>
__global__ void add_kernel(Terms terms, Pass pass, Tables<T> tables) {
  take_own_term(terms, pass, [&](Coordinates at, const Term<T>& term, int64_t place) {
    const auto words = tables.format(place).encode(term.value);
#pragma unroll
    for (int i = 0; i < Format<T>::kWords; ++i) {
      atomicAdd(tables.words + place * Format<T>::kWords + i, AtomicWord{words.word[i]});
    }
    if (pass.problem.counts() && at.slice == 0 && at.column == 0) {
      atomicAdd(tables.counts + pass.copies.of(at.row) * pass.problem.num_groups + term.group,
                AtomicWord{1});
    }
  });
}

// The tables outweigh the result several times. Large ones take the columns in passes of about the
// result's size, each a whole number of sectors wide.
template <class T>
int64_t columns_per_pass(const Context& context, const AtomicSum& problem, int64_t column_bytes) {
  constexpr int64_t kSector = 32 / sizeof(T);
  const int64_t budget =
      greater<int64_t>(problem.num_targets() * sizeof(T), 4 * context.l2_bytes());
  return lesser(problem.width, ceil_div(ceil_div(budget, column_bytes), kSector) * kSector);
}

template <class Terms, class T = typename Terms::Element>
void sum_in_device_memory(Context& context, const Terms& terms, const AtomicSum& problem) {
  constexpr int64_t kMagnitudeBytes = std::is_integral_v<T> ? 0 : sizeof(uint32_t);
  constexpr int64_t kPlaceBytes = sizeof(typename Format<T>::Words) + kMagnitudeBytes;
  const Copies copies(problem.num_rows, problem.num_groups);
  const int64_t places_per_column = copies.count() * problem.num_slices * problem.num_groups;
  const int64_t width = columns_per_pass<T>(context, problem, places_per_column * kPlaceBytes);
  const int64_t num_places = places_per_column * width;
  const int64_t num_counts = problem.counts() ? copies.count() * problem.num_groups : 0;
  const int64_t bytes = num_places * kPlaceBytes + num_counts * int64_t{sizeof(AtomicWord)};

  Tables<T> tables{.num_copies = copies.count(), .log_terms = copies.log_rows()};
  tables.words = static_cast<AtomicWord*>(context.scratch().allocate_bytes(bytes));
  tables.counts = tables.words + num_places * Format<T>::kWords;
  tables.magnitudes = reinterpret_cast<uint32_t*>(tables.counts + num_counts);

  for (int64_t first = 0; first < problem.width; first += width) {
    AtomicSum part = problem;
    part.width = lesser(width, problem.width - first);
    part.output.values.data = static_cast<T*>(problem.output.values.data) + first;
    const Pass pass{part, first, {part.num_slices, part.num_rows, part.width}, copies};
    context.fill_bytes(tables.words, 0, bytes);
    if constexpr (!std::is_integral_v<T>) {
      launch(context, magnitude_kernel<Terms>, pass.terms.threads(), terms, pass, tables);
    }
    launch(context, add_kernel<Terms>, pass.terms.threads(), terms, pass, tables);
    store_sums<T>(context, part, tables);
  }
}

}  // namespace atomic_sum

template <class Terms>
void sum_by_atomics(Context& context, const Terms& terms, const AtomicSum& problem) {
  if (problem.num_targets() == 0) return;
  // Blocks read terms that are not theirs, and leave sums to be joined. That costs less than the
  // launches only while they all run at once, which by default is 256 of them.
  constexpr int64_t kElementsPerBlock = 4 << atomic_sum::kLogMostTerms;
  const atomic_sum::BlockPlan plan(problem);
  if (plan.blocks.threads().count <= context.tuning().small_scatter / kElementsPerBlock) {
    atomic_sum::sum_in_shared_memory(context, terms, problem, plan);
  } else {
    atomic_sum::sum_in_device_memory(context, terms, problem);
  }
}

}  // namespace fastsparse::cuda
