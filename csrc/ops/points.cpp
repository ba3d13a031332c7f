#include "ops/points.h"

namespace fastsparse::ops {

Points checked_points(Call& call, const Tensor& tensor, const char* name,
                      const OptionalTensor& batch, const char* batch_name, bool is_one_example) {
  const ScalarType type = tensor.scalar_type();
  call.require(type == ScalarType::Float || type == ScalarType::Double, name, " has dtype ", type,
               ", but it must be float32 or float64");
  call.require(tensor.dim() == 2 && tensor.size(1) > 0, name, " has shape ", shape_of(tensor),
               ", but it must be a matrix with at least one column");
  call.require(tensor.size(0) < INT32_MAX - 64, name, " has ", tensor.size(0),
               " rows, but the limit is 2^31 - 66");
  const Points points{
      call.contiguous(tensor, name), tensor.size(0), tensor.size(1),
      type == ScalarType::Double,    name,           call.indices(batch, batch_name)};
  call.require(!batch || points.batch.size == points.count, batch_name, " has ", points.batch.size,
               " elements, but ", name, " has ", points.count, " rows");
  call.run(InspectPoints{points, is_one_example});
  return points;
}

Pairs PairTensor::allocate(int64_t count) {
  tensor_ = call_.empty({2, count}, ScalarType::Long);
  return pairs();
}

Pairs PairTensor::pairs() const {
  auto* first = static_cast<int64_t*>(tensor_.mutable_data_ptr());
  return queries_first_ ? Pairs{first, first + count()} : Pairs{first + count(), first};
}

}  // namespace fastsparse::ops
