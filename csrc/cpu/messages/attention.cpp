// Attention and its gradient. A pass along the columns recomputes the weights and yields the
// gradients of k, v and the logits. That of q is then a sum of the last along the rows.
#include <cmath>
#include <numeric>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/messages/head_walk.h"

namespace fastsparse::cpu {
namespace {

using Outputs = std::array<WindowOutput, 2>;

template <class Acc>
constexpr DType kDTypeOf = sizeof(Acc) == 8 ? DType::kFloat64 : DType::kFloat32;

const AttentionKernels& kernels_of(DType dtype) {
  return simd_kernels().attention[static_cast<int>(dtype)];
}

Gathered gathered(const AttentionInputs& inputs, const DenseInput& rows, int64_t num_rows,
                  int64_t width) {
  const int64_t bytes = num_rows * inputs.num_heads * width * element_bytes(inputs.dtype);
  return {rows, width, prefetching_for(bytes)};
}

Gathered already_cached(const Gathered& operand) {
  return {operand.rows, operand.width, {}};
}

// The steps with which every pass starts, along the rows of the pattern or of its transpose.
template <class Acc>
class Scorer {
 public:
  Scorer(const AttentionInputs& inputs, bool along_columns, const IndexArray& order = {})
      : inputs_(inputs),
        kernels_(kernels_of(inputs.dtype)),
        own_(along_columns ? inputs.k : inputs.q),
        other_(along_columns ? gathered(inputs, inputs.q, inputs.csr.num_rows, inputs.key_width)
                             : gathered(inputs, inputs.k, inputs.csr.num_cols, inputs.key_width)),
        order_(order) {}

  void write_logits(const HeadWindow& window, Acc* logits) const {
    (inputs_.is_additive ? kernels_.sums : kernels_.dots)(window, own_, other_, logits);
  }

  // The gradient of the pass's own operand from that of the logits.
  void write_gradient(const HeadWindow& window, const Acc* of_logits,
                      const WindowOutput& out) const {
    static constexpr Acc kOne = 1;
    if (inputs_.is_additive) {
      kernels_of(kDTypeOf<Acc>).weighted_sums(window, of_logits, {{&kOne, 0, 0}, 1}, out);
    } else {
      kernels_.weighted_sums(window, of_logits, already_cached(other_), out);
    }
  }

  const Acc* dropout_factors(const HeadWindow& window, Panels<Acc>& panels) const {
    if (!inputs_.dropout.is_active()) return nullptr;
    kernels_.dropout(window, inputs_, order_, panels.factors.data());
    return panels.factors.data();
  }

 private:
  const AttentionInputs& inputs_;
  const AttentionKernels& kernels_;
  DenseInput own_;
  Gathered other_;
  IndexArray order_;
};

// A state is the attention over its entries alone, and the statistics of their scores.
template <class Number>
class ForwardPass {
 public:
  using Acc = Number;

  explicit ForwardPass(const Attention& problem)
      : results{{problem.out, problem.inputs.dtype, problem.inputs.value_width},
                {problem.statistics, kDTypeOf<Acc>, 2}},
        inputs_(problem.inputs),
        kernels_(kernels_of(inputs_.dtype)),
        scorer_(inputs_, false),
        v_(gathered(inputs_, inputs_.v, inputs_.csr.num_cols, inputs_.value_width)) {}

  void reduce(const HeadWindow& window, Panels<Acc>& panels, const Outputs& outputs) const {
    Acc* logits = panels.first.data();
    Acc* weights = panels.second.data();
    scorer_.write_logits(window, logits);
    kernels_.softmax(window, inputs_, logits, scorer_.dropout_factors(window, panels), weights,
                     outputs[1].rows.data);
    kernels_.weighted_sums(window, weights, v_, outputs[0]);
  }

  void merge(Acc* total, const Acc* part) const {
    const int64_t width = inputs_.value_width;
    for (int64_t head = 0; head < inputs_.num_heads; ++head) {
      const int64_t max_at = inputs_.num_heads * width + 2 * head;
      const int64_t sum_at = max_at + 1;
      const Acc max = greater(total[max_at], part[max_at]);
      const Acc old_mass = total[sum_at] * std::exp(total[max_at] - max);
      const Acc new_mass = part[sum_at] * std::exp(part[max_at] - max);
      const Acc inverse_sum = ScoreStatistics<Acc>{max, old_mass + new_mass}.inverse_sum();
      total[max_at] = max;
      total[sum_at] = old_mass + new_mass;
      for (int64_t i = head * width; i < (head + 1) * width; ++i) {
        total[i] = (total[i] * old_mass + part[i] * new_mass) * inverse_sum;
      }
    }
  }

  const PassResult results[2];

 private:
  const AttentionInputs& inputs_;
  const AttentionKernels& kernels_;
  Scorer<Acc> scorer_;
  Gathered v_;
};

template <class Number>
class ColumnPass {
 public:
  using Acc = Number;

  // `of_logits` is (entries, heads), in the order of the forward pattern.
  ColumnPass(const AttentionGradient& problem, const RowTerms<Acc>* terms, Acc* of_logits,
             FaultLog& faults)
      : results{{problem.grad_k, problem.inputs.is_additive ? kDTypeOf<Acc> : problem.inputs.dtype,
                 problem.inputs.key_width},
                {problem.grad_v, problem.inputs.dtype, problem.inputs.value_width}},
        inputs_(problem.inputs),
        order_(problem.order),
        kernels_(kernels_of(inputs_.dtype)),
        scorer_(inputs_, true, problem.order),
        grad_(gathered(inputs_, problem.grad, inputs_.csr.num_rows, inputs_.value_width)),
        terms_(terms),
        of_logits_(of_logits),
        faults_(faults) {}

  void reduce(const HeadWindow& window, Panels<Acc>& panels, const Outputs& outputs) const {
    StagedIndices entry;
    if (!stage_indices(order_, window.first_entry, window.num_entries, order_.size, faults_,
                       entry)) {
      return;
    }
    Acc* of_heads = of_logits_ + window.first_head;
    for (int64_t i = 0; i < window.num_entries; ++i) {
      prefetch(terms_ + window.col[i] * inputs_.num_heads + window.first_head);
      prefetch(of_heads + entry[i] * inputs_.num_heads);
    }
    Acc* weights = panels.first.data();
    Acc* gradients = panels.second.data();
    scorer_.write_logits(window, weights);
    kernels_.dots(window, inputs_.v, grad_, gradients);
    kernels_.softmax_gradient(window, inputs_, terms_, scorer_.dropout_factors(window, panels),
                              weights, gradients);
    kernels_.weighted_sums(window, weights, already_cached(grad_), outputs[1]);
    scorer_.write_gradient(window, gradients, outputs[0]);
    kernels_.unstage(window, gradients, entry.data(), inputs_.num_heads, of_heads);
  }

  void merge(Acc* total, const Acc* part) const {
    const int64_t size = inputs_.num_heads * (results[0].width + results[1].width);
    for (int64_t i = 0; i < size; ++i) total[i] += part[i];
  }

  const PassResult results[2];

 private:
  const AttentionInputs& inputs_;
  IndexArray order_;
  const AttentionKernels& kernels_;
  Scorer<Acc> scorer_;
  Gathered grad_;
  const RowTerms<Acc>* terms_;
  Acc* of_logits_;
  FaultLog& faults_;
};

// The gradient of a dot product's q.
template <class Number>
class RowPass {
 public:
  using Acc = Number;

  RowPass(const AttentionGradient& problem, const Acc* of_logits)
      : results{{problem.grad_q, problem.inputs.dtype, problem.inputs.key_width}, {}},
        inputs_(problem.inputs),
        k_(gathered(inputs_, inputs_.k, inputs_.csr.num_cols, inputs_.key_width)),
        of_logits_(of_logits) {}

  void reduce(const HeadWindow& window, Panels<Acc>& panels, const Outputs& outputs) const {
    const int64_t num_heads = inputs_.num_heads;
    const Acc* from = of_logits_ + window.first_entry * num_heads + window.first_head;
    for (int64_t head = 0; head < window.num_heads; ++head) {
      Acc* to = panels.first.data() + head * kPanelStride;
      for (int64_t i = 0; i < window.num_entries; ++i) to[i] = from[i * num_heads + head];
    }
    kernels_of(inputs_.dtype).weighted_sums(window, panels.first.data(), k_, outputs[0]);
  }

  void merge(Acc* total, const Acc* part) const {
    for (int64_t i = 0; i < inputs_.num_heads * inputs_.key_width; ++i) total[i] += part[i];
  }

  const PassResult results[2] = {};

 private:
  const AttentionInputs& inputs_;
  Gathered k_;
  const Acc* of_logits_;
};

// The rows' own products are those of a diagonal pattern.
template <class Acc>
void write_terms(const AttentionGradient& problem, int64_t begin, int64_t end,
                 RowTerms<Acc>* terms) {
  const AttentionInputs& inputs = problem.inputs;
  const auto* statistics = static_cast<const ScoreStatistics<Acc>*>(problem.statistics);
  typename Panels<Acc>::Panel products;
  StagedIndices rows{};
  HeadWindow window{.row = rows.data(), .col = rows.data()};
  for (int64_t first = begin; first < end; first += kPanelEntries) {
    window.num_entries = lesser(kPanelEntries, end - first);
    std::iota(rows.begin(), rows.begin() + window.num_entries, first);
    for (int64_t first_head = 0; first_head < inputs.num_heads; first_head += kPanelHeads) {
      window.first_head = first_head;
      window.num_heads = lesser(kPanelHeads, inputs.num_heads - first_head);
      kernels_of(inputs.dtype)
          .dots(window, problem.grad, {problem.out, inputs.value_width}, products.data());
      for (int64_t row = 0; row < window.num_entries; ++row) {
        for (int64_t head = 0; head < window.num_heads; ++head) {
          const int64_t at = (first + row) * inputs.num_heads + first_head + head;
          terms[at] = {statistics[at].max, statistics[at].inverse_sum(),
                       products[head * kPanelStride + row], 0};
        }
      }
    }
  }
}

template <class Acc>
void differentiate(Context& context, const AttentionGradient& problem) {
  const AttentionInputs& inputs = problem.inputs;
  const int64_t num_rows = inputs.csr.num_rows;
  auto* terms = context.scratch().allocate<RowTerms<Acc>>(num_rows * inputs.num_heads);
  context.for_each_range(
      num_rows, inputs.num_heads * (4 + inputs.value_width / 4),
      [&](int64_t begin, int64_t end) { write_terms(problem, begin, end, terms); });
  const int64_t num_heads = inputs.num_heads;
  const int64_t num_entries = inputs.csr.num_entries;
  Acc* of_logits = context.scratch().allocate<Acc>(num_entries * num_heads);
  const ColumnPass<Acc> along_columns(problem, terms, of_logits, context.faults());
  HeadWalk(context, problem.transpose, num_heads, inputs.key_width + inputs.value_width,
           along_columns)
      .run();
  if (!inputs.is_additive) {
    const RowPass<Acc> along_rows(problem, of_logits);
    return HeadWalk(context, inputs.csr, num_heads, inputs.key_width, along_rows).run();
  }
  run(context, GatherReduce{.dtype = kDTypeOf<Acc>,
                            .csr = {inputs.csr.rowptr, {}, num_rows, num_entries, num_entries},
                            .x = {of_logits, 0, num_heads},
                            .width = num_heads,
                            .output = {.values = {problem.grad_q, 0, num_heads}}});
}

}  // namespace

void run(Context& context, const Attention& problem) {
  const AttentionInputs& inputs = problem.inputs;
  visit_floating(inputs.dtype, [&]<class T>() {
    const ForwardPass<Accumulator<T>> pass(problem);
    HeadWalk(context, inputs.csr, inputs.num_heads, inputs.key_width + inputs.value_width, pass)
        .run();
  });
}

void run(Context& context, const AttentionGradient& problem) {
  visit_floating(problem.inputs.dtype,
                 [&]<class T>() { differentiate<Accumulator<T>>(context, problem); });
}

void run(Context& context, const DropoutFactors& problem) {
  const Dropout& dropout = problem.dropout;
  context.for_each_range(problem.size, 4, [&](int64_t begin, int64_t end) {
    visit_floating(problem.dtype, [&]<class T>() {
      for (int64_t i = begin; i < end; ++i) {
        static_cast<T*>(problem.out)[i] = narrow<T>(dropout.factor<Accumulator<T>>(i));
      }
    });
  });
}

}  // namespace fastsparse::cpu
