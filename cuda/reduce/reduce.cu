#include <type_traits>

#include "cuda/kernels.h"
#include "cuda/reduce/reduce_kernels.cuh"

namespace fastsparse::cuda {
namespace {

// Only the reductions that training spends its time in get a second, wide kernel.
template <class Reducer>
constexpr int widest_pack() {
  using T = typename Reducer::Element;
  if (std::is_integral_v<T> || std::is_same_v<Reducer, Product<T>> ||
      std::is_same_v<Reducer, Deviation<T>>) {
    return 1;
  }
  constexpr int kStateBytes = 64;  // per lane
  return lesser<int>(kFullPack<T>, kStateBytes / sizeof(typename Reducer::State));
}

template <class Reducer, int kPack>
void launch_reduce(Context& context, const GatherReduce& problem, const ReducePlan& plan) {
  using State = RowState<Reducer, kPack>;
  const auto threads = [&](const WarpOrder& order) {
    return warps(order.num_warps(), plan.warps_per_block);
  };
  Slots<State> slots{};
  if (const int64_t count = plan.num_tiles * plan.long_rows.num_slots(); count > 0) {
    slots = {context.scratch().allocate<int64_t>(count),
             context.scratch().allocate<State>(count * plan.group.size())};
  }
  launch(context, reduce_kernel<Reducer, kPack>, threads(plan.reduce_order), problem, plan, slots,
         context.faults());

  const auto join = [&](JoinStep step) {
    launch(context, join_kernel<Reducer, kPack>, threads(plan.join_order), problem, plan, slots,
           step);
  };
  if (plan.log_prejoin_length > 0) join({.log_length = plan.log_prejoin_length});
  join({.stride = int64_t{1} << plan.log_prejoin_length});
}

// Every tile reads all the weights. In a random order that is cheap only while they stay in L2.
bool repays_ordering(const Context& context, const GatherReduce& problem, const ReducePlan& plan) {
  if (problem.weights.data == nullptr || !problem.weights.index.present()) return false;
  const int64_t bytes =
      problem.csr.num_entries * problem.weights.entry_stride * element_bytes(problem.dtype);
  return plan.num_tiles > 2 && 4 * bytes > context.l2_bytes();
}

Weights in_entry_order(Context& context, const GatherReduce& problem) {
  const Weights& weights = problem.weights;
  const int64_t count = problem.csr.num_entries;
  const int64_t width = weights.slice_stride == 1 ? problem.num_slices : 1;
  const int64_t slices = weights.slice_stride > 1 ? problem.num_slices : 1;
  const int64_t bytes = element_bytes(problem.dtype);
  void* ordered = context.scratch().allocate_bytes(slices * count * width * bytes);
  run(context,
      Gather{.index = weights.index,
             .num_rows = count,
             .x = {weights.data, slices > 1 ? weights.slice_stride : 0, weights.entry_stride},
             .out = {ordered, count * width, width},
             .num_slices = slices,
             .width = width,
             .element_bytes = bytes,
             .floating = is_floating(problem.dtype)});
  return {.data = ordered,
          .entry_stride = width,
          .slice_stride = weights.slice_stride > 1 ? count : weights.slice_stride};
}

constexpr int kComparedPerLane = 8;

template <class Word>
__global__ void compare_kernel(const Word* a, const Word* b, int64_t count, unsigned* differ) {
  const int64_t first = warp_index() * kWarpSize * kComparedPerLane + lane_index();
  unsigned difference = 0;
#pragma unroll
  for (int i = 0; i < kComparedPerLane; ++i) {
    const int64_t position = lesser(first + int64_t{i} * kWarpSize, count - 1);
    difference |= __ldcs(a + position) ^ __ldcs(b + position);
  }
  // The read may be stale, but it spares most warps the write.
  if (difference != 0 && *differ == 0) *differ = 1;
}

// The answer stays on the device, where the product acts on it.
const unsigned* compare_with_kept(Context& context, const GatherReduce& problem) {
  auto* differ = context.scratch().allocate<unsigned>(1);
  context.fill_bytes(differ, 0, sizeof(*differ));
  const auto compare = [&]<class Word>(const Word* weights) {
    const int64_t count =
        problem.csr.num_entries * element_bytes(problem.dtype) / int64_t{sizeof(Word)};
    launch(context, compare_kernel<Word>,
           warps(ceil_div(count, int64_t{kWarpSize} * kComparedPerLane)), weights,
           static_cast<const Word*>(problem.kept_weights.source), count, differ);
  };
  if (element_bytes(problem.dtype) == 2) {
    compare(static_cast<const uint16_t*>(problem.weights.data));
  } else {
    compare(static_cast<const uint32_t*>(problem.weights.data));
  }
  return differ;
}

}  // namespace

void run(Context& context, const GatherReduce& problem) {
  if (problem.csr.num_rows == 0 || problem.num_slices == 0 || problem.width == 0) return;
  visit_reducer(problem.dtype, problem.output.reduction, [&]<class Reducer>() {
    constexpr int kWidestPack = widest_pack<Reducer>();
    ReducePlan plan = plan_reduce(context, problem, kWidestPack);
    GatherReduce ordered = problem;
    if (problem.kept_weights.source != nullptr && is_floating(problem.dtype)) {
      plan.weights_differ = compare_with_kept(context, problem);
    } else if (repays_ordering(context, problem, plan)) {
      ordered.weights = in_entry_order(context, problem);
    }
    if (plan.pack_size == 1) {
      launch_reduce<Reducer, 1>(context, ordered, plan);
    } else {
      launch_reduce<Reducer, kWidestPack>(context, ordered, plan);
    }
  });
}

}  // namespace fastsparse::cuda
