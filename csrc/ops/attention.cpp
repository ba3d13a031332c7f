// Fused attention. The `cache` argument belongs to the gradient, which Python puts together.
#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

ScalarType accumulator_of(const Tensor& tensor) {
  return tensor.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
}

void require_layout(const Call& call, const Tensor& tensor, const char* name, const Shape& shape,
                    ScalarType type) {
  call.require(shape_of(tensor) == shape, name, " has shape ", shape_of(tensor),
               ", but the other arguments call for ", shape);
  call.require(tensor.scalar_type() == type, name, " has dtype ", tensor.scalar_type(),
               ", but v calls for ", type);
}

// (nodes, heads) or (nodes, heads, features). Parts of one fused projection need no copy.
DenseInput heads_of(Call& call, const Tensor& tensor, const char* name) {
  const int64_t width = tensor.dim() == 2 ? 1 : tensor.size(2);
  if (width != 1 && tensor.stride(2) != 1) {
    return {call.contiguous(tensor, name), width, tensor.size(1) * width};
  }
  call.require_same_device(tensor, name);
  if (tensor.numel() == 0) return {};
  return {tensor.const_data_ptr(), tensor.stride(1), tensor.stride(0)};
}

// A bool `seed` is the mask itself.
Dropout dropout_of(Call& call, double probability, const OptionalTensor& seed, int64_t num_entries,
                   int64_t num_heads) {
  call.require(0 <= probability && probability <= 1, "dropout is ", std::to_string(probability),
               ", outside the valid range [0, 1]");
  if (!seed) {
    call.require(probability == 0, "dropout needs a seed");
    return {};
  }
  if (seed->scalar_type() != ScalarType::Bool) {
    return Dropout::with_seed(probability, call.seed(*seed));
  }
  require_layout(call, *seed, "the mask", {num_entries, num_heads}, ScalarType::Bool);
  const auto* mask = static_cast<const uint8_t*>(call.contiguous(*seed, "the mask"));
  return Dropout::with_mask(probability, mask, seed->numel());
}

AttentionInputs inputs_of(Call& call, const Tensor& rowptr, const Tensor& col, const Tensor& q,
                          const Tensor& k, const Tensor& v, bool additive, double factor,
                          double dropout, const OptionalTensor& seed) {
  call.require(v.dim() == 3, "v has shape ", shape_of(v),
               ", but it must be (nodes, heads, features)");
  const DType dtype = call.floating_dtype(v, "v");
  const Csr csr = call.csr(rowptr, col, v.size(0));
  const int64_t key_width = additive || q.dim() == 0 ? 1 : q.size(q.dim() - 1);
  const auto operand = [&](const Tensor& tensor, const char* name, int64_t num_rows) {
    Shape shape{num_rows, v.size(1)};
    if (!additive) shape.push_back(key_width);
    require_layout(call, tensor, name, shape, additive ? accumulator_of(v) : v.scalar_type());
    return heads_of(call, tensor, name);
  };
  return {.dtype = dtype,
          .csr = csr,
          .q = operand(q, additive ? "score_row" : "q", csr.num_rows),
          .k = operand(k, additive ? "score_col" : "k", csr.num_cols),
          .v = heads_of(call, v, "v"),
          .num_heads = v.size(1),
          .key_width = key_width,
          .value_width = v.size(2),
          .is_additive = additive,
          .factor = factor,
          .dropout = dropout_of(call, dropout, seed, csr.num_entries, v.size(1))};
}

std::tuple<Tensor, Tensor> attention(const Tensor& rowptr, const Tensor& col, const Tensor& q,
                                     const Tensor& k, const Tensor& v, bool additive, double factor,
                                     double dropout, const OptionalTensor& seed,
                                     const OptionalTensor& /*cache*/) {
  Call call("attention", v, "v");
  const AttentionInputs inputs =
      inputs_of(call, rowptr, col, q, k, v, additive, factor, dropout, seed);
  const int64_t num_rows = inputs.csr.num_rows;
  Tensor out = call.empty({num_rows, inputs.num_heads, inputs.value_width}, v.scalar_type());
  Tensor statistics = call.empty({num_rows, inputs.num_heads, 2}, accumulator_of(v));
  call.run(Attention{inputs, out.mutable_data_ptr(), statistics.mutable_data_ptr()});
  return {out, statistics};
}

std::tuple<Tensor, Tensor, Tensor> attention_gradients(
    const Tensor& colptr, const Tensor& row, const Tensor& order, const Tensor& grad,
    const Tensor& out, const Tensor& statistics, const Tensor& rowptr, const Tensor& col,
    const Tensor& q, const Tensor& k, const Tensor& v, bool additive, double factor, double dropout,
    const OptionalTensor& seed) {
  Call call("attention", v, "v");
  const AttentionInputs inputs =
      inputs_of(call, rowptr, col, q, k, v, additive, factor, dropout, seed);
  const Csr& csr = inputs.csr;
  const Shape shape{csr.num_rows, inputs.num_heads, inputs.value_width};
  require_layout(call, grad, "the gradient", shape, v.scalar_type());
  require_layout(call, out, "the result", shape, v.scalar_type());
  require_layout(call, statistics, "statistics", {shape[0], shape[1], 2}, accumulator_of(v));
  const Csr transpose = call.csr(colptr, row, csr.num_rows);
  const IndexArray entries = call.indices(order, "order");
  call.require(transpose.num_rows == csr.num_cols && transpose.num_entries == csr.num_entries &&
                   entries.size == csr.num_entries,
               "the transpose does not have the sizes of the pattern");

  Tensor grad_q = call.empty(shape_of(q), q.scalar_type());
  Tensor grad_k = call.empty(shape_of(k), k.scalar_type());
  Tensor grad_v = call.empty(shape_of(v), v.scalar_type());
  call.run(AttentionGradient{.inputs = inputs,
                             .transpose = transpose,
                             .order = entries,
                             .grad = heads_of(call, grad, "the gradient"),
                             .out = heads_of(call, out, "the result"),
                             .statistics = call.contiguous(statistics, "statistics"),
                             .grad_q = grad_q.mutable_data_ptr(),
                             .grad_k = grad_k.mutable_data_ptr(),
                             .grad_v = grad_v.mutable_data_ptr()});
  return {grad_q, grad_k, grad_v};
}

// The (entries, heads) factors that attention applies with this seed or mask.
Tensor dropout_factors(const Tensor& seed, double dropout, int64_t num_entries, int64_t num_heads,
                       bool float64) {
  Call call("attention", seed, "seed");
  call.require_size(num_entries, "the number of entries");
  call.require_size(num_heads, "the number of heads");
  Tensor out =
      call.empty({num_entries, num_heads}, float64 ? ScalarType::Double : ScalarType::Float);
  call.run(DropoutFactors{call.dtype(out, "the result"),
                          dropout_of(call, dropout, seed, num_entries, num_heads), out.numel(),
                          out.mutable_data_ptr()});
  return out;
}

const Operators kOperators{
    define<&attention>("attention",
                       "(Tensor rowptr, Tensor col, Tensor q, Tensor k, Tensor v, bool additive, "
                       "float factor, float dropout=0.0, Tensor? seed=None, Tensor? cache=None) "
                       "-> (Tensor, Tensor)"),
    define<&attention_gradients>(
        "_attention_gradients",
        "(Tensor colptr, Tensor row, Tensor order, Tensor grad, Tensor out, "
        "Tensor statistics, Tensor rowptr, Tensor col, Tensor q, Tensor k, Tensor v, "
        "bool additive, float factor, float dropout, Tensor? seed) "
        "-> (Tensor, Tensor, Tensor)"),
    define<&dropout_factors>(
        "_dropout_factors",
        "(Tensor seed, float dropout, SymInt num_entries, SymInt num_heads, bool float64) "
        "-> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
