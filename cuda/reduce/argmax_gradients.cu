// The gradient of x is a head walk over the transpose, with a head for each slice and a lane for
// each feature. That of the values has a thread for each row.
#include "cuda/kernels.h"
#include "cuda/messages/head_walk.cuh"

namespace fastsparse::cuda {
namespace {

using heads::kBatch;

template <class T>
struct ArgmaxGradientPass {
  struct State {
    FS_DEVICE void merge(const State& other) { sum += other.sum; }
    FS_DEVICE void poison() { sum = NAN; }

    Accumulator<T> sum = 0;
  };

  FS_DEVICE void add(Team /*group*/, const heads::Place& place, const heads::Batch& batch,
                     State& state) const {
    const IndexArray& order = problem.weights.index;
    bool takes_part[kBatch];
    int64_t entries[kBatch];
    int64_t argmax[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      takes_part[i] = batch.col[i] != kNoIndex && place.feature < problem.width;
      argmax[i] = takes_part[i] ? problem.argmax_at(place.head, batch.col[i], place.feature) : 0;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) entries[i] = takes_part[i] ? order[batch.first_entry + i] : 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (!takes_part[i]) continue;
      if (!in_range(entries[i], order.size)) [[unlikely]] {
        checked_index(order, batch.first_entry + i, order.size, faults);
        state.poison();
      } else if (argmax[i] == entries[i]) {
        state.sum += problem.template term<T>(entries[i], place.head, batch.col[i], place.feature);
      }
    }
  }

  FS_DEVICE void store(const heads::Place& place, const State& state) const {
    if (place.feature >= problem.width) return;
    static_cast<T*>(problem.out.data)[problem.out.offset(place.head, place.row) + place.feature] =
        narrow<T>(state.sum);
  }

  ArgmaxGradientOfX problem;
  FaultSink faults;
};

template <class T>
__global__ void value_gradient_kernel(ArgmaxGradientOfValues problem, FaultSink faults) {
  const int64_t item = thread_index();
  if (item < problem.size()) problem.compute<T>(item, faults);
}

}  // namespace

void run(Context& context, const ArgmaxGradientOfX& problem) {
  const int64_t result_bytes = problem.num_slices * problem.transpose.num_rows * problem.width *
                               element_bytes(problem.dtype);
  // A small result has few columns, whose pieces must still be enough to fill the device.
  const int64_t most_scratch = greater(result_bytes, context.l2_bytes() / 32);
  visit_floating(problem.dtype, [&]<class T>() {
    walk(context, ArgmaxGradientPass<T>{problem, context.faults()}, problem.transpose,
         heads::LaneOrder(problem.num_slices, problem.width, 1), most_scratch);
  });
}

void run(Context& context, const ArgmaxGradientOfValues& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    const int64_t count = problem.csr.num_entries * problem.outputs_per_entry();
    context.fill_bytes(problem.out, 0, count * int64_t{sizeof(Accumulator<T>)});
    launch(context, value_gradient_kernel<T>, {problem.size()}, problem, context.faults());
  });
}

}  // namespace fastsparse::cuda
