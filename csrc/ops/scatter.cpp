// Reductions over groups: scatter and segment operations alike.
#include "ops/groups.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Optional = const OptionalTensor&;

ReduceResult scatter(const char* name, Reduction reduction, const Tensor& src, int64_t dim,
                     int64_t size, Optional index, Optional ptr, Optional order,
                     bool may_vary = false) {
  Call call(name, src, "src");
  const Layout layout = Layout::around(call, src, "src", dim);
  return Groups(call, layout.num_rows, size, index, ptr, order)
      .reduce(reduction, src, layout, may_vary);
}

Tensor scatter_sum(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                   Optional order) {
  return scatter("scatter_sum", Reduction::kSum, src, dim, size, index, ptr, order).values;
}

Tensor scatter_sum_in_any_order(const Tensor& src, int64_t dim, int64_t size, Optional index,
                                Optional ptr, Optional order) {
  return scatter("scatter_sum", Reduction::kSum, src, dim, size, index, ptr, order, true).values;
}

Tensor scatter_mul(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                   Optional order) {
  return scatter("scatter_mul", Reduction::kProduct, src, dim, size, index, ptr, order).values;
}

Tensor scatter_mean(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                    Optional order, bool floor) {
  const Reduction reduction = floor ? Reduction::kFloorMean : Reduction::kMean;
  return scatter("scatter_mean", reduction, src, dim, size, index, ptr, order).values;
}

Tensor scatter_std(const Tensor& src, int64_t dim, int64_t size, Optional index, Optional ptr,
                   Optional order, bool unbiased) {
  const Reduction reduction = unbiased ? Reduction::kStd : Reduction::kBiasedStd;
  return scatter("scatter_std", reduction, src, dim, size, index, ptr, order).values;
}

std::tuple<Tensor, Tensor> scatter_min(const Tensor& src, int64_t dim, int64_t size, Optional index,
                                       Optional ptr, Optional order) {
  return scatter("scatter_min", Reduction::kMin, src, dim, size, index, ptr, order).with_arg();
}

std::tuple<Tensor, Tensor> scatter_max(const Tensor& src, int64_t dim, int64_t size, Optional index,
                                       Optional ptr, Optional order) {
  return scatter("scatter_max", Reduction::kMax, src, dim, size, index, ptr, order).with_arg();
}

constexpr const char* kPlainSignature = "(" FS_GROUP_ARGUMENTS ") -> Tensor";
constexpr const char* kExtremumSignature = "(" FS_GROUP_ARGUMENTS ") -> (Tensor, Tensor)";

const Operators kOperators{
    define<&scatter_sum>("scatter_sum", kPlainSignature),
    define<&scatter_sum_in_any_order>("_scatter_sum_in_any_order", kPlainSignature),
    define<&scatter_mul>("scatter_mul", kPlainSignature),
    define<&scatter_mean>("scatter_mean", "(" FS_GROUP_ARGUMENTS ", bool floor=False) -> Tensor"),
    define<&scatter_std>("scatter_std", "(" FS_GROUP_ARGUMENTS ", bool unbiased=True) -> Tensor"),
    define<&scatter_min>("scatter_min", kExtremumSignature),
    define<&scatter_max>("scatter_max", kExtremumSignature)};

}  // namespace
}  // namespace fastsparse::ops
