// Scatters without a sort. Integer atomics commute, so all but the last of these repeat to the bit.
//
//   sum, mean   Floats are added in fixed point; see atomic_sum.cuh.
//   min, max    A rank and a position share one word, and the largest word wins.
//   any order   A float atomic, if the problem allows that.
#include "cuda/reduce/atomic_scatter.h"

#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/reduce/atomic_sum.cuh"

namespace fastsparse::cuda {
namespace {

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

template <class T>
struct ScatterTerms {
  using Element = T;

  FS_DEVICE Term<T> read(Coordinates at) const {
    const int64_t group = problem.index[at.row];
    const bool is_valid = in_range(group, problem.num_groups);
    return {is_valid ? group : kNoIndex, source_at<T>(problem, at), !is_valid};
  }

  FS_DEVICE void report(Coordinates at) const {
    checked_index(problem.index, at.row, problem.num_groups, faults);
  }

  Scatter problem;
  FaultSink faults;
};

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

// By copy and then by target. A claim's low half is the complement of its position, so the first
// wins a tie and none is zero.
struct Claims {
  Copies copies;
  int64_t num_targets;
  AtomicWord* words = nullptr;
};

template <class T>
__global__ void claim_kernel(Scatter problem, Box members, Claims claims, FaultSink faults) {
  const Member member = own_member(problem, members, faults);
  if (member.group == kNoIndex) return;
  const AtomicWord rank =
      rank_of(source_at<T>(problem, member.at), problem.output.reduction == Reduction::kMax);
  raise_to(claims.words + claims.copies.of(member.at.row) * claims.num_targets + member.target,
           rank << 32 | ~static_cast<uint32_t>(member.at.row));
}

template <class T>
__global__ void store_argmax_kernel(Scatter problem, Box targets, Claims claims) {
  using Reducer = Extremum<T, true>;  // a min is stored like a max
  const int64_t target = thread_index();
  if (!targets.contains(target)) return;
  const Coordinates at = targets.coordinates(target);
  AtomicWord claim = 0;
#pragma unroll 8
  for (int64_t copy = 0; copy < claims.copies.count(); ++copy) {
    claim = greater(claim, claims.words[copy * claims.num_targets + target]);
  }
  auto best = Reducer::empty();
  if (claim != 0) {
    const int64_t position = ~static_cast<uint32_t>(claim);
    best = {source_at<T>(problem, {at.slice, position, at.column}), position};
  }
  Reducer::store(best, 0, problem.output, output_offset(problem, at));
}

template <class T>
void find_extrema(Context& context, const Scatter& problem, const Elements& elements) {
  const Threads targets = elements.targets.threads();
  Claims claims{{problem.index.size, problem.num_groups}, targets.count};
  const int64_t num_words = claims.copies.count() * targets.count;
  claims.words = context.scratch().allocate<AtomicWord>(num_words);
  context.fill_bytes(claims.words, 0, num_words * int64_t{sizeof(AtomicWord)});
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
    if (is_sum_or_mean(reduction)) {
      sum_by_atomics(context, ScatterTerms<T>{problem, context.faults()},
                     {problem.num_slices, problem.index.size, problem.width, problem.num_groups,
                      problem.output});
      return true;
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
