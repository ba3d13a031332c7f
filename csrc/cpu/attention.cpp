// The three passes of attention: the result, and its gradient along the rows and the columns.
#include <cmath>
#include <numeric>

#include "cpu/head_walk.h"
#include "cpu/instruction_set.h"
#include "cpu/kernels.h"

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
    if (!inputs_.is_additive) return kernels_.dots(window, own_, other_, logits);
    for (int64_t head = 0; head < window.num_heads; ++head) {
      const auto of_head = [&](const DenseInput& rows) {
        return static_cast<const Acc*>(rows.data) + rows.offset(window.first_head + head, 0);
      };
      const Acc* own = of_head(own_);
      const Acc* other = of_head(other_.rows);
      for (int64_t entry = 0; entry < window.num_entries; ++entry) {
        logits[head * kPanelStride + entry] = own[window.row[entry] * own_.row_stride] +
                                              other[window.col[entry] * other_.rows.row_stride];
      }
    }
  }

  // The gradient of the pass's own operand, q or k, from that of the logits.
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

// Along the rows it yields the gradient of q, and along the columns those of k and v.
template <class Number>
class GradientPass {
 public:
  using Acc = Number;

  GradientPass(const AttentionGradient& problem, const RowTerms<Acc>* terms, bool along_columns)
      : results{{along_columns ? problem.grad_k : problem.grad_q,
                 problem.inputs.is_additive ? kDTypeOf<Acc> : problem.inputs.dtype,
                 problem.inputs.key_width},
                {problem.grad_v, problem.inputs.dtype,
                 along_columns ? problem.inputs.value_width : 0}},
        inputs_(problem.inputs),
        kernels_(kernels_of(inputs_.dtype)),
        scorer_(inputs_, along_columns, along_columns ? problem.order : IndexArray{}),
        own_(along_columns ? inputs_.v : problem.grad),
        other_(along_columns
                   ? gathered(inputs_, problem.grad, inputs_.csr.num_rows, inputs_.value_width)
                   : gathered(inputs_, inputs_.v, inputs_.csr.num_cols, inputs_.value_width)),
        terms_(terms),
        along_columns_(along_columns) {}

  void reduce(const HeadWindow& window, Panels<Acc>& panels, const Outputs& outputs) const {
    Acc* weights = panels.first.data();
    Acc* gradients = panels.second.data();
    scorer_.write_logits(window, weights);
    kernels_.dots(window, own_, other_, gradients);
    kernels_.softmax_gradient(window, inputs_, along_columns_ ? window.col : window.row, terms_,
                              scorer_.dropout_factors(window, panels), weights, gradients);
    if (along_columns_) kernels_.weighted_sums(window, weights, already_cached(other_), outputs[1]);
    scorer_.write_gradient(window, gradients, outputs[0]);
  }

  void merge(Acc* total, const Acc* part) const {
    const int64_t size = inputs_.num_heads * (results[0].width + results[1].width);
    for (int64_t i = 0; i < size; ++i) total[i] += part[i];
  }

  const PassResult results[2];

 private:
  const AttentionInputs& inputs_;
  const AttentionKernels& kernels_;
  Scorer<Acc> scorer_;
  DenseInput own_;
  Gathered other_;
  const RowTerms<Acc>* terms_;
  bool along_columns_;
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
  for (const bool along_columns : {false, true}) {
    const GradientPass<Acc> pass(problem, terms, along_columns);
    HeadWalk(context, along_columns ? problem.transpose : inputs.csr, inputs.num_heads,
             inputs.key_width + inputs.value_width, pass)
        .run();
  }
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
