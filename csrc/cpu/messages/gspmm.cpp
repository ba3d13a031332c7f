// A g-SpMM as a pass of a HeadWalk, which finds each entry's weights and edge.
#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/messages/head_walk.h"

namespace fastsparse::cpu {
namespace {

using Target = GSpmm::Target;

// The other targets are written entry by entry, which leaves the walk nothing to join.
PassResult row_sums_of(const GSpmm& problem) {
  return {problem.out, problem.dtype, problem.target == Target::kRows ? problem.width : 0};
}

bool uses_edges(const GSpmm& problem) {
  return problem.target == Target::kEdges || problem.factors.edge.data != nullptr ||
         problem.argument.edge.data != nullptr;
}

template <class Number>
class ProductPass {
 public:
  using Acc = Number;

  ProductPass(const GSpmm& problem, FaultLog& faults)
      : results{row_sums_of(problem), {}},
        problem_(problem),
        faults_(faults),
        kernel_(simd_kernels().gspmm[static_cast<int>(problem.dtype)]) {
    const int64_t head_bytes = problem.width * element_bytes(problem.dtype);
    const int64_t edge_bytes = problem.csr.num_entries * problem.num_heads * head_bytes;
    window_.of_columns = prefetching_for(problem.csr.num_cols * problem.num_heads * head_bytes);
    window_.of_edges = prefetching_for(edge_bytes);
    window_.streams = problem.target == Target::kEdges && window_.of_edges.from_memory &&
                      (reinterpret_cast<uintptr_t>(problem.out) | head_bytes) % kCacheLine == 0;
  }

  void reduce(const HeadWindow& heads, Panels<Acc>& /*panels*/,
              const std::array<WindowOutput, 2>& outputs) const {
    StagedIndices entry;
    StagedIndices edge;
    if (!stage_indices(problem_.entries, heads.first_entry, heads.num_entries,
                       problem_.csr.num_entries, faults_, entry)) {
      return;
    }
    const bool has_own_edges = problem_.edges.present() && uses_edges(problem_);
    if (has_own_edges && !stage_edges(heads, entry, edge)) return;
    if (problem_.target == Target::kWeights) clear_weights(heads, entry);
    GSpmmWindow window = window_;
    window.heads = heads;
    window.entry = entry.data();
    window.edge = has_own_edges ? edge.data() : entry.data();
    window.rows = outputs[0];
    kernel_(problem_, window);
  }

  void merge(Acc* total, const Acc* part) const {
    for (int64_t i = 0; i < problem_.num_heads * results[0].width; ++i) total[i] += part[i];
  }

  const PassResult results[2] = {};

 private:
  bool stage_edges(const HeadWindow& heads, const StagedIndices& entry, StagedIndices& edge) const {
    const IndexArray edges = problem_.edges;
    if (!problem_.entries.present()) {
      return stage_indices(edges, heads.first_entry, heads.num_entries, edges.size, faults_, edge);
    }
    if (heads.num_entries == 0) return true;
    for (int64_t i = 0; i < heads.num_entries + kEdgeLookahead; ++i) {
      edge[i] = checked_index(edges, entry[i], edges.size, faults_);
      if (edge[i] == kNoIndex) return false;
    }
    return true;
  }

  void clear_weights(const HeadWindow& heads, const StagedIndices& entry) const {
    for (int64_t head = heads.first_head; head < heads.first_head + heads.num_heads; ++head) {
      for (int64_t i = 0; i < heads.num_entries; ++i) {
        static_cast<Acc*>(problem_.out)[entry[i] * problem_.num_heads + head] = 0;
      }
    }
  }

  const GSpmm& problem_;
  FaultLog& faults_;
  GSpmmFn kernel_;
  GSpmmWindow window_;
};

}  // namespace

void run(Context& context, const GSpmm& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    const ProductPass<Accumulator<T>> pass(problem, context.faults());
    HeadWalk(context, problem.csr, problem.num_heads, problem.width, pass).run();
  });
}

}  // namespace fastsparse::cpu
