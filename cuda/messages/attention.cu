#include "cuda/kernels.h"
#include "cuda/messages/attention_passes.cuh"
#include "cuda/reduce/pad_rows.h"

namespace fastsparse::cuda {
namespace {

using heads::LaneOrder;

template <class T, int kPack>
__global__ void terms_kernel(AttentionGradient problem, LaneOrder lanes,
                             RowTerms<Accumulator<T>>* terms) {
  using Acc = Accumulator<T>;
  using Features = heads::Head<T, kPack>;
  const AttentionInputs& inputs = problem.inputs;
  const heads::Place place = lanes.place_of(thread_index());
  const int64_t row[1] = {place.row < inputs.csr.num_rows ? place.row : kNoIndex};
  Acc product[1];
  heads::dots(lanes.group, Features(problem.grad, place.head, inputs.value_width), row[0],
              Features(problem.out, place.head, inputs.value_width), row, product);
  if (row[0] == kNoIndex || place.feature > 0) return;
  const int64_t head_row = place.row * inputs.num_heads + place.head;
  const auto statistics = static_cast<const ScoreStatistics<Acc>*>(problem.statistics)[head_row];
  terms[head_row] = {statistics.max, statistics.inverse_sum(), product[0], 0};
}

template <class T>
__global__ void dropout_kernel(DropoutFactors problem) {
  const int64_t element = thread_index();
  if (element >= problem.size) return;
  const Dropout& dropout = problem.dropout;
  static_cast<T*>(problem.out)[element] = narrow<T>(dropout.factor<Accumulator<T>>(element));
}

// The gradient must round each score as the forward pass did. So the widths alone choose between
// packs and single elements, and an operand whose address does not suit packs is copied.
bool uses_packs(const AttentionInputs& inputs) {
  const int64_t bytes = element_bytes(inputs.dtype);
  const int64_t key_bytes = inputs.is_additive ? 0 : inputs.key_width * bytes;
  return widest_access(key_bytes, inputs.value_width * bytes) == kWidestLoad;
}

void align(Context& context, const AttentionInputs& inputs, DenseInput& rows, int64_t num_rows,
           int64_t width) {
  if (!uses_packs(inputs)) return;
  if (widest_row_access(rows, width, element_bytes(inputs.dtype)) == kWidestLoad) return;
  rows = pad_rows(context, rows, {inputs.dtype, inputs.num_heads, num_rows, width}, kWidestLoad);
}

void align(Context& context, AttentionInputs& inputs) {
  align(context, inputs, inputs.v, inputs.csr.num_cols, inputs.value_width);
  if (inputs.is_additive) return;
  align(context, inputs, inputs.q, inputs.csr.num_rows, inputs.key_width);
  align(context, inputs, inputs.k, inputs.csr.num_cols, inputs.key_width);
}

// Calls `visitor.operator()<T, kPack>(lanes)`.
template <class Visitor>
void visit_lanes(const AttentionInputs& inputs, const Visitor& visitor) {
  const int64_t width = greater(inputs.key_width, inputs.value_width);
  visit_floating(inputs.dtype, [&]<class T>() {
    if (uses_packs(inputs)) {
      visitor.template operator()<T, kFullPack<T>>({inputs.num_heads, width, kFullPack<T>});
    } else {
      visitor.template operator()<T, 1>({inputs.num_heads, width, 1});
    }
  });
}

template <class T, int kPack>
void differentiate(Context& context, const AttentionGradient& problem, const LaneOrder& lanes) {
  using Acc = Accumulator<T>;
  using heads::GradientPass;
  const AttentionInputs& inputs = problem.inputs;
  const Slopes<Acc> slopes = inputs.slopes<Acc>();
  auto* terms = context.scratch().allocate<RowTerms<Acc>>(inputs.csr.num_rows * inputs.num_heads);
  launch(context, terms_kernel<T, kPack>, lanes.threads(inputs.csr.num_rows), problem, lanes,
         terms);
  walk(context, GradientPass<T, kPack, false>{problem, slopes, terms}, inputs.csr, lanes);
  walk(context, GradientPass<T, kPack, true>{problem, slopes, terms}, problem.transpose, lanes);
}

}  // namespace

void run(Context& context, const Attention& problem) {
  Attention aligned = problem;
  AttentionInputs& inputs = aligned.inputs;
  align(context, inputs);
  visit_lanes(inputs, [&]<class T, int kPack>(const LaneOrder& lanes) {
    const heads::ForwardPass<T, kPack> pass{aligned, inputs.slopes<Accumulator<T>>()};
    walk(context, pass, inputs.csr, lanes);
  });
}

void run(Context& context, const AttentionGradient& problem) {
  AttentionGradient aligned = problem;
  AttentionInputs& inputs = aligned.inputs;
  align(context, inputs);
  align(context, inputs, aligned.grad, inputs.csr.num_rows, inputs.value_width);
  align(context, inputs, aligned.out, inputs.csr.num_rows, inputs.value_width);
  visit_lanes(inputs, [&]<class T, int kPack>(const LaneOrder& lanes) {
    differentiate<T, kPack>(context, aligned, lanes);
  });
}

void run(Context& context, const DropoutFactors& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    launch(context, dropout_kernel<T>, Threads{problem.size}, problem);
  });
}

}  // namespace fastsparse::cuda
