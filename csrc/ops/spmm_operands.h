#pragma once

#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/reduce_result.h"

namespace fastsparse::ops {

// The checked operands of sparse times dense. With an `order`, entry e has the value at order[e].
class SpmmOperands {
 public:
  SpmmOperands(Call& call, const Tensor& rowptr, const Tensor& col, const OptionalTensor& order,
               const OptionalTensor& value, const Tensor& x);

  // Also makes the result the problem's output.
  ReduceResult allocate(Reduction reduction, bool writes_arg);

 private:
  Call& call_;
  ScalarType type_;
  Layout layout_;

 public:
  GatherReduce problem;
};

Weights weights_of(Call& call, const Tensor& value, const Tensor& x, const Layout& layout,
                   int64_t num_entries);

}  // namespace fastsparse::ops
