// A head walk with one head, and a lane for each feature.
#include "cuda/kernels.h"
#include "cuda/messages/head_packs.cuh"
#include "cuda/messages/head_walk.cuh"

namespace fastsparse::cuda {
namespace {

using heads::kBatch;

template <class T>
struct ArgmaxPass {
  using Reducer = Extremum<T, true>;

  struct State {
    FS_DEVICE void merge(const State& other) { Reducer::merge(best, other.best); }
    FS_DEVICE void poison() { best = Reducer::empty(); }

    typename Reducer::State best = Reducer::empty();
  };

  FS_DEVICE void add(Team /*group*/, const heads::Place& place, const heads::Batch& batch,
                     State& state) const {
    const heads::Head<T, 1> x(problem.x, 0, problem.width);
    const heads::Head<T, 1> edges(problem.edge, 0, problem.width);
    Accumulator<T> ranks[kBatch];
    bool competes[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      int64_t edge = batch.col[i] == kNoIndex ? kNoIndex : batch.first_entry + i;
      if (edge != kNoIndex && problem.edges.present()) {
        edge = checked_index(problem.edges, edge, problem.csr.num_entries, faults);
      }
      competes[i] = edge != kNoIndex;
      ranks[i] = problem.rank(widen(x.pack(batch.col[i], place.feature)[0]),
                              widen(edges.pack(edge, place.feature)[0]));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (competes[i]) Reducer::add(state.best, ranks[i], batch.first_entry + i);
    }
  }

  FS_DEVICE void store(const heads::Place& place, const State& state) const {
    if (place.feature >= problem.width) return;
    problem.out[place.row * problem.width + place.feature] =
        state.best.tag < 0 ? problem.csr.num_entries : state.best.tag;
  }

  MessageArgmax problem;
  FaultSink faults;
};

}  // namespace

void run(Context& context, const MessageArgmax& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    walk(context, ArgmaxPass<T>{problem, context.faults()}, problem.csr,
         heads::LaneOrder(1, problem.width, 1));
  });
}

}  // namespace fastsparse::cuda
