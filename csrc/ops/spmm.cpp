// Sparse times dense. The `cache` argument belongs to the gradient, which lives in Python.
#include "ops/reduce_result.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

struct Options {
  OptionalTensor value_order;  // entry e has the value at value_order[e]
  bool writes_arg = false;
  int64_t longest_row = -1;
  OptionalTensor kept_values;  // (2, entries): earlier values, and those in the order of entries
};

ReduceResult spmm(const char* name, Reduction reduction, const Tensor& rowptr, const Tensor& col,
                  const OptionalTensor& value, const Tensor& x, const Options& options = {}) {
  Call call(name, x, "x");
  const Layout layout = Layout::of_features(call, x, "x", value && value->dim() == 2);
  GatherReduce problem{.dtype = call.dtype(x, "x"),
                       .csr = call.csr(rowptr, col, layout.num_rows),
                       .x = dense_input(call, x, "x", layout),
                       .num_slices = layout.num_slices,
                       .width = layout.width,
                       .longest_row = options.longest_row};
  const int64_t num_entries = problem.csr.num_entries;
  if (value) {
    problem.weights = weights_of(call, *value, x, layout, num_entries);
    problem.weights.index = call.indices(options.value_order, "order");
    call.require(!options.value_order || problem.weights.index.size == num_entries,
                 "order and col differ in length");
  }
  if (const OptionalTensor& kept = options.kept_values) {
    call.require(options.value_order && value && value->dim() == 1 &&
                     shape_of(*kept) == Shape{2, num_entries},
                 "kept must hold two rows like value, and needs order");
    call.require_same_dtype(*kept, "kept", x, "x");
    const auto* source = static_cast<const char*>(call.contiguous(*kept, "kept"));
    problem.kept_weights = {source, source + num_entries * element_bytes(problem.dtype)};
  }
  ReduceResult result(call, reduction, layout.with_rows(problem.csr.num_rows), x.scalar_type(),
                      options.writes_arg ? std::optional(num_entries) : std::nullopt);
  problem.output = result.output;
  call.run(problem);
  return result;
}

Tensor spmm_sum(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                const Tensor& x, const OptionalTensor& /*cache*/) {
  return spmm("spmm_sum", Reduction::kSum, rowptr, col, value, x).values;
}

Tensor spmm_mean(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                 const Tensor& x, const OptionalTensor& /*cache*/) {
  return spmm("spmm_mean", Reduction::kMean, rowptr, col, value, x).values;
}

std::tuple<Tensor, Tensor> spmm_min(const Tensor& rowptr, const Tensor& col,
                                    const OptionalTensor& value, const Tensor& x,
                                    const OptionalTensor& /*cache*/) {
  return spmm("spmm_min", Reduction::kMin, rowptr, col, value, x, {.writes_arg = true}).with_arg();
}

std::tuple<Tensor, Tensor> spmm_max(const Tensor& rowptr, const Tensor& col,
                                    const OptionalTensor& value, const Tensor& x,
                                    const OptionalTensor& /*cache*/) {
  return spmm("spmm_max", Reduction::kMax, rowptr, col, value, x, {.writes_arg = true}).with_arg();
}

// A min or max without its int64 argmax, which outweighs the result and serves only gradients.
Tensor spmm_extreme_values(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                           const Tensor& x, bool largest) {
  return largest ? spmm("spmm_max", Reduction::kMax, rowptr, col, value, x).values
                 : spmm("spmm_min", Reduction::kMin, rowptr, col, value, x).values;
}

// The sum or mean of eager calls. A transposed pattern gives the `order` of its source's values.
Tensor spmm_linear(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                   const Tensor& x, bool mean, const OptionalTensor& order, int64_t longest_row,
                   const OptionalTensor& kept) {
  const char* name = mean ? "spmm_mean" : "spmm_sum";
  return spmm(order ? "spmm_transposed" : name, mean ? Reduction::kMean : Reduction::kSum, rowptr,
              col, value, x,
              {.value_order = order, .longest_row = longest_row, .kept_values = kept})
      .values;
}

// The sum over entries in any order. One call sorts and multiplies, as small matrices are all
// overhead.
Tensor spmm_unsorted(const Tensor& row, const Tensor& col, const Tensor& value, const Tensor& x,
                     int64_t num_rows) {
  Call call("spmm", x, "x");
  call.require_size(num_rows, "m");
  const Layout layout = Layout::of_features(call, x, "x", false);
  const IndexArray rows = call.indices(row, "row");
  const IndexArray cols = call.indices(col, "col");
  const int64_t count = cols.size;
  call.require(rows.size == count, "row has ", rows.size, " elements, but col has ", count);
  Weights weights = weights_of(call, value, x, layout, count);
  const IndexOutput rowptr = call.allocate_indices(num_rows + 1, count);
  const IndexOutput order = call.allocate_indices(count, count);
  const IndexOutput sorted = call.allocate_indices(count, cols.is_64_bit ? INT64_MAX : 0);
  weights.index = order.as_input("order");
  call.run(IndexSort{rows, num_rows, order, {}, rowptr});
  call.run(Gather::of_indices(cols, weights.index, sorted));
  const ReduceResult result(call, Reduction::kSum, layout.with_rows(num_rows), x.scalar_type(), {});
  call.run(GatherReduce{.dtype = call.dtype(x, "x"),
                        .csr = {rowptr.as_input("rowptr"), sorted.as_input("col (ordered by row)"),
                                num_rows, layout.num_rows, count},
                        .weights = weights,
                        .x = dense_input(call, x, "x", layout),
                        .num_slices = layout.num_slices,
                        .width = layout.width,
                        .output = result.output});
  return result.values;
}

constexpr const char* kLinearSignature =
    "(Tensor rowptr, Tensor col, Tensor? value, Tensor x, Tensor? cache=None) -> Tensor";
constexpr const char* kExtremumSignature =
    "(Tensor rowptr, Tensor col, Tensor? value, Tensor x, Tensor? cache=None) -> (Tensor, Tensor)";

const Operators kOperators{
    define<&spmm_sum>("spmm_sum", kLinearSignature),
    define<&spmm_mean>("spmm_mean", kLinearSignature),
    define<&spmm_min>("spmm_min", kExtremumSignature),
    define<&spmm_max>("spmm_max", kExtremumSignature),
    define<&spmm_extreme_values>(
        "_spmm_extreme_values",
        "(Tensor rowptr, Tensor col, Tensor? value, Tensor x, bool largest) -> Tensor"),
    define<&spmm_linear>(
        "_spmm",
        "(Tensor rowptr, Tensor col, Tensor? value, Tensor x, bool mean=False, Tensor? order=None, "
        "int longest_row=-1, Tensor? kept=None) -> Tensor"),
    define<&spmm_unsorted>(
        "_spmm_unsorted",
        "(Tensor row, Tensor col, Tensor value, Tensor x, SymInt num_rows) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
