#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

Tensor random_walk(const Tensor& rowptr, const Tensor& col, int64_t num_cols, const Tensor& start,
                   int64_t length, const Tensor& seed) {
  Call call("random_walk", col, "col");
  call.require_size(length, "walk_length");
  call.require(seed.scalar_type() == ScalarType::Long && seed.numel() == 1,
               "seed must be one int64");
  const Csr csr = call.csr(rowptr, col, num_cols);
  const IndexArray starts = call.indices(start, "start");
  // Refused here because a GPU would have no node to put in a faulty one's place.
  if (csr.num_rows == 0 && starts.size > 0) {
    call.reject("the matrix has no row to start from", ErrorKind::kIndex);
  }
  Tensor nodes = call.empty({starts.size, length + 1}, ScalarType::Long);
  call.run(RandomWalk{csr, starts, length,
                      static_cast<const int64_t*>(call.contiguous(seed, "seed")),
                      static_cast<int64_t*>(nodes.mutable_data_ptr())});
  return nodes;
}

const Operators kOperators{define<&random_walk>(
    "_random_walk",
    "(Tensor rowptr, Tensor col, SymInt num_cols, Tensor start, SymInt length, "
    "Tensor seed) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
