// Scatters with a thread for each element of the source. Integer atomics commute, so all but the
// last of these repeat to the bit.
//
//   sum, mean   Floats first find the largest magnitude of each target, and add in fixed point.
//   min, max    A rank and a position share one word, and the largest word wins.
//   any order   A float atomic, if the problem allows that.
#include "cuda/reduce/atomic_scatter.h"

#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/reduce/fixed_point.cuh"

namespace fastsparse::cuda {
namespace {

using AtomicWord = unsigned long long;  // the type in CUDA's signatures

// Atomics on one address take turns. So large groups add to several copies of their targets.
constexpr int64_t kMembersPerCopy = 1024;
constexpr int kLogMostCopies = 8;

// The elements of the source and of the result, each with a thread of its own.
struct Elements {
  explicit Elements(const Scatter& problem)
      : members(problem.num_slices, problem.index.size, problem.width),
        targets(problem.num_slices, problem.num_groups, problem.width) {}

  Box members;
  Box targets;
};

template <class T>
FS_DEVICE Accumulator<T> source_at(const Scatter& problem, Coordinates at) {
  return widen(
      static_cast<const T*>(problem.x.data)[problem.x.offset(at.slice, at.row) + at.column]);
}

FS_DEVICE int64_t output_offset(const Scatter& problem, Coordinates at) {
  return problem.output.values.offset(at.slice, at.row) + at.column;
}

// The calling thread's element of the source.
struct Member {
  Coordinates at{};
  int64_t group = kNoIndex;  // if there is no element, or its index is bad
  int64_t target = 0;
};

FS_DEVICE Member own_member(const Scatter& problem, const Box& members, const FaultSink& faults) {
  if (!members.contains(thread_index())) return {};
  const Coordinates at = members.coordinates(thread_index());
  const int64_t group = checked_index(problem.index, at.row, problem.num_groups, faults);
  return {at, group, (at.slice * problem.num_groups + group) * problem.width + at.column};
}

// Most candidates lose to what is there already, and a read is cheaper than an atomic.
template <class Word>
FS_DEVICE void raise_to(Word* target, Word candidate) {
  if (candidate > *static_cast<volatile Word*>(target)) atomicMax(target, candidate);
}

// Zeros at first. A copy holds a sum for each target, and for a mean then a count for each group.
struct SumTables {
  AtomicWord* copies = nullptr;
  int64_t num_copies = 1;  // a power of two
  int64_t num_targets = 0;
  int64_t copy_size = 0;
  uint32_t* magnitudes = nullptr;  // of each target, for floats
  int precision = 0;

  FS_DEVICE AtomicWord* own_copy() const {
    return copies + (thread_index() / kWarpSize & (num_copies - 1)) * copy_size;
  }

  FS_DEVICE int64_t total(int64_t place) const {
    AtomicWord sum = 0;
#pragma unroll 8
    for (int64_t copy = 0; copy < num_copies; ++copy) sum += copies[copy * copy_size + place];
    return static_cast<int64_t>(sum);
  }

  FS_DEVICE FixedPoint format(int64_t target) const { return {magnitudes[target], precision}; }
};

template <class T>
__global__ void magnitude_kernel(Scatter problem, Box members, SumTables tables, FaultSink faults) {
  const Member member = own_member(problem, members, faults);
  if (member.group == kNoIndex) return;
  raise_to(tables.magnitudes + member.target, magnitude_bits(source_at<T>(problem, member.at)));
}

template <class T>
__global__ void add_kernel(Scatter problem, Box members, SumTables tables, FaultSink faults) {
  const Member member = own_member(problem, members, faults);
  if (member.group == kNoIndex) return;
  int64_t term = 0;
  if constexpr (std::is_integral_v<T>) {
    term = source_at<T>(problem, member.at);
  } else {
    term = tables.format(member.target).encode(source_at<T>(problem, member.at));
  }
  atomicAdd(tables.own_copy() + member.target, static_cast<AtomicWord>(term));
  if (is_mean(problem.output.reduction) && member.at.slice == 0 && member.at.column == 0) {
    atomicAdd(tables.own_copy() + tables.num_targets + member.group, AtomicWord{1});
  }
}

template <class T>
__global__ void store_sums_kernel(Scatter problem, Box targets, SumTables tables) {
  const int64_t target = thread_index();
  if (!targets.contains(target)) return;
  const Coordinates at = targets.coordinates(target);
  Accumulator<T> sum = 0;
  if constexpr (std::is_integral_v<T>) {
    sum = tables.total(target);
  } else {
    sum = tables.format(target).decode(tables.total(target));
  }
  const bool counts = is_mean(problem.output.reduction);
  Sum<T>::store(sum, counts ? tables.total(tables.num_targets + at.row) : 0, problem.output,
                output_offset(problem, at));
}

template <class T>
void sum_by_integers(Context& context, const Scatter& problem, const Elements& elements) {
  constexpr bool kIsFloating = !std::is_integral_v<T>;
  const int64_t group_size = problem.index.size / problem.num_groups;
  SumTables tables{
      .num_copies = int64_t{1} << lesser(floor_log2(group_size / kMembersPerCopy), kLogMostCopies),
      .num_targets = elements.targets.threads().count,
      .precision = FixedPoint::precision_for(ceil_log2(problem.index.size))};
  tables.copy_size =
      tables.num_targets + (is_mean(problem.output.reduction) ? problem.num_groups : 0);
  const int64_t num_sums = tables.num_copies * tables.copy_size;
  const int64_t num_words = num_sums + (kIsFloating ? ceil_div(tables.num_targets, 2) : 0);
  tables.copies = context.scratch().allocate<AtomicWord>(num_words);
  tables.magnitudes = reinterpret_cast<uint32_t*>(tables.copies + num_sums);
  context.fill_bytes(tables.copies, 0, num_words * int64_t{sizeof(AtomicWord)});

  const Box& members = elements.members;
  if constexpr (kIsFloating) {
    launch(context, magnitude_kernel<T>, members.threads(), problem, members, tables,
           context.faults());
  }
  launch(context, add_kernel<T>, members.threads(), problem, members, tables, context.faults());
  launch(context, store_sums_kernel<T>, elements.targets.threads(), problem, elements.targets,
         tables);
}

// Higher for a better candidate, by the rules of Extremum: NaN is last, and the two zeros tie.
template <class Acc>
FS_DEVICE uint32_t rank_of(Acc value, bool is_max) {
  constexpr uint32_t kSign = 0x80000000U;
  if (is_nan(value)) return 0;
  uint32_t ascending = 0;
  if constexpr (std::is_integral_v<Acc>) {
    ascending = static_cast<uint32_t>(value) ^ kSign;
  } else {
    ascending = value < 0 ? kSign - magnitude_bits(value) : kSign + magnitude_bits(value);
  }
  return is_max ? ascending : ~ascending;
}

// A claim's low half is the complement of its position, so the first wins a tie and none is zero.
template <class T>
__global__ void claim_kernel(Scatter problem, Box members, AtomicWord* claims, FaultSink faults) {
  const Member member = own_member(problem, members, faults);
  if (member.group == kNoIndex) return;
  const AtomicWord rank =
      rank_of(source_at<T>(problem, member.at), problem.output.reduction == Reduction::kMax);
  raise_to(claims + member.target, rank << 32 | ~static_cast<uint32_t>(member.at.row));
}

template <class T>
__global__ void store_argmax_kernel(Scatter problem, Box targets, const AtomicWord* claims) {
  using Reducer = Extremum<T, true>;  // a min is stored like a max
  const int64_t target = thread_index();
  if (!targets.contains(target)) return;
  const Coordinates at = targets.coordinates(target);
  auto best = Reducer::empty();
  if (claims[target] != 0) {
    const int64_t position = ~static_cast<uint32_t>(claims[target]);
    best = {source_at<T>(problem, {at.slice, position, at.column}), position};
  }
  Reducer::store(best, 0, problem.output, output_offset(problem, at));
}

template <class T>
void find_extrema(Context& context, const Scatter& problem, const Elements& elements) {
  const Threads targets = elements.targets.threads();
  auto* claims = context.scratch().allocate<AtomicWord>(targets.count);
  context.fill_bytes(claims, 0, targets.count * int64_t{sizeof(AtomicWord)});
  launch(context, claim_kernel<T>, elements.members.threads(), problem, elements.members, claims,
         context.faults());
  launch(context, store_argmax_kernel<T>, targets, problem, elements.targets, claims);
}

template <class T>
__global__ void add_floats_kernel(Scatter problem, Box members, FaultSink faults) {
  const Member member = own_member(problem, members, faults);
  if (member.group == kNoIndex) return;
  atomicAdd(static_cast<T*>(problem.output.values.data) + member.target,
            source_at<T>(problem, member.at));
}

bool may_add_in_any_order(const Scatter& problem) {
  const DenseOutput& out = problem.output.values;
  const bool is_packed =
      out.row_stride == problem.width &&
      (problem.num_slices == 1 || out.slice_stride == problem.num_groups * problem.width);
  return problem.may_vary && problem.output.reduction == Reduction::kSum && is_packed;
}

template <class T>
void sum_in_any_order(Context& context, const Scatter& problem, const Elements& elements) {
  context.fill_bytes(problem.output.values.data, 0,
                     elements.targets.threads().count * int64_t{sizeof(T)});
  launch(context, add_floats_kernel<T>, elements.members.threads(), problem, elements.members,
         context.faults());
}

// A sort takes a dozen launches, and moves about as many bytes as a few features do. The tables
// outweigh the result, though, which is felt once most groups are empty.
bool is_too_little_to_sort(const Tuning& tuning, const Scatter& problem) {
  const int64_t features = problem.num_slices * problem.width;
  const int64_t few_rows = tuning.small_scatter / features;
  if (problem.num_groups > greater(few_rows, 2 * problem.index.size)) return false;
  return features <= tuning.narrow_scatter ||
         greater(problem.index.size, problem.num_groups) <= few_rows;
}

}  // namespace

bool scatter_by_atomics(Context& context, const Scatter& problem) {
  if (problem.num_groups == 0 || problem.num_slices == 0 || problem.width == 0) return false;
  const Elements elements(problem);
  const Reduction reduction = problem.output.reduction;
  return visit_dtype(problem.dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      if (may_add_in_any_order(problem)) {
        sum_in_any_order<T>(context, problem, elements);
        return true;
      }
    }
    if (needs_64_bits(problem.index.size) || !is_too_little_to_sort(context.tuning(), problem)) {
      return false;
    }
    if constexpr (!std::is_same_v<T, double>) {
      if (is_sum_or_mean(reduction)) {
        sum_by_integers<T>(context, problem, elements);
        return true;
      }
    }
    if constexpr (sizeof(T) <= sizeof(uint32_t)) {
      if (is_extremum(reduction)) {
        find_extrema<T>(context, problem, elements);
        return true;
      }
    }
    return false;
  });
}

}  // namespace fastsparse::cuda
