// fastsparse's operators for libtorch programs. They take the arguments of `torch.ops.fastsparse`.
// Gradients are registered from Python, so in C++ the operators serve inference only.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace fastsparse {

// Calls any operator by name and returns its outputs. Trailing arguments take their defaults.
inline std::vector<c10::IValue> call(const std::string& name, std::vector<c10::IValue> arguments) {
  const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(("fastsparse::" + name).c_str(), "");
  op.schema().checkAndNormalizeInputs(arguments);
  op.callBoxed(arguments);
  return arguments;
}

// The product of a CSR matrix and `x`. Without `value`, every entry is one.
inline at::Tensor spmm_sum(const at::Tensor& rowptr, const at::Tensor& col,
                           const std::optional<at::Tensor>& value, const at::Tensor& x) {
  return call("spmm_sum", {rowptr, col, value, x}).front().toTensor();
}

inline at::Tensor spmm_mean(const at::Tensor& rowptr, const at::Tensor& col,
                            const std::optional<at::Tensor>& value, const at::Tensor& x) {
  return call("spmm_mean", {rowptr, col, value, x}).front().toTensor();
}

// Returns the minima and the entries that gave them.
inline std::tuple<at::Tensor, at::Tensor> spmm_min(const at::Tensor& rowptr, const at::Tensor& col,
                                                   const std::optional<at::Tensor>& value,
                                                   const at::Tensor& x) {
  const auto outputs = call("spmm_min", {rowptr, col, value, x});
  return {outputs[0].toTensor(), outputs[1].toTensor()};
}

inline std::tuple<at::Tensor, at::Tensor> spmm_max(const at::Tensor& rowptr, const at::Tensor& col,
                                                   const std::optional<at::Tensor>& value,
                                                   const at::Tensor& x) {
  const auto outputs = call("spmm_max", {rowptr, col, value, x});
  return {outputs[0].toTensor(), outputs[1].toTensor()};
}

// For each entry, the dot product of its row of `a` and its column's row of `b`.
inline at::Tensor sddmm(const at::Tensor& rowptr, const at::Tensor& col, const at::Tensor& a,
                        const at::Tensor& b) {
  return call("sddmm", {rowptr, col, a, b}).front().toTensor();
}

// The `size + 1` row pointers of sorted row indices.
inline at::Tensor ind2ptr(const at::Tensor& index, int64_t size) {
  return call("ind2ptr", {index, size}).front().toTensor();
}

// The row index of each of `length` entries.
inline at::Tensor ptr2ind(const at::Tensor& ptr, int64_t length) {
  return call("ptr2ind", {ptr, length}).front().toTensor();
}

}  // namespace fastsparse
