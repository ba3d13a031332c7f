// What the sampling operators share. Their results are int64, whatever they were given.
#pragma once

#include <algorithm>

#include "cpu/sampling/samplers.h"
#include "ops/call.h"

namespace fastsparse::ops {

inline Tensor to_tensor(Call& call, const cpu::Ids& ids) {
  Tensor tensor = call.empty({std::ssize(ids)}, ScalarType::Long);
  std::ranges::copy(ids, static_cast<int64_t*>(tensor.mutable_data_ptr()));
  return tensor;
}

inline int64_t seed_of(Call& call, const Tensor& seed) {
  const IndexArray numbers = call.indices(seed, "seed");
  call.require(numbers.size == 1, "seed must hold one number");
  return numbers[0];
}

}  // namespace fastsparse::ops
