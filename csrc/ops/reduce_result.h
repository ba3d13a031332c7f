#pragma once

#include <optional>
#include <tuple>

#include "core/reducers.h"
#include "ops/call.h"
#include "ops/dense_operand.h"

namespace fastsparse::ops {

// The tensors that a reduction writes, and the view through which it writes them.
struct ReduceResult {
  Tensor values;
  OptionalTensor aux;
  ReduceOutput output;

  // Without an `empty_tag`, a min or max writes no argmin or argmax.
  ReduceResult(Call& call, Reduction reduction, const Layout& layout, ScalarType type,
               std::optional<int64_t> empty_tag)
      : values(call.empty(layout.shape, type)) {
    if (empty_tag && is_extremum(reduction)) {
      aux = call.empty(layout.shape, ScalarType::Long);
    } else if (reduction == Reduction::kSoftmaxStats) {
      aux = call.empty(layout.shape, type == ScalarType::Double ? type : ScalarType::Float);
    }
    output = {reduction, layout.packed(values.mutable_data_ptr()),
              aux ? aux->mutable_data_ptr() : nullptr, empty_tag.value_or(0)};
  }

  std::tuple<Tensor, Tensor> with_arg() const {
    return {values, aux.value()};  // NOLINT(bugprone-unchecked-optional-access)
  }
};

}  // namespace fastsparse::ops
