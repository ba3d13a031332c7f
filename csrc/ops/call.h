#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/problem.h"
#include "core/scratch.h"
#include "ops/backend.h"
#include "ops/stable_abi.h"

namespace fastsparse::ops {

std::string to_text(const Shape& shape);
std::string to_text(ScalarType type);
inline std::string to_text(int64_t number) {
  return std::to_string(number);
}
inline std::string to_text(const std::string& text) {
  return text;
}

// One call of one operator. It checks arguments, turns them into views, allocates on their device,
// and keeps every temporary alive until the operator returns.
class Call final : public Scratch {
 public:
  // `anchor` is the argument whose device all the others must share.
  Call(const char* operator_name, const Tensor& anchor, const char* anchor_name);

  // Raises ValueError unless `condition` holds.
  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    if (!condition) reject((to_text(parts) + ...));
  }
  [[noreturn]] void reject(const std::string& reason, ErrorKind kind = ErrorKind::kValue) const;

  void require_same_device(const Tensor& tensor, const char* name) const;
  void require_same_dtype(const Tensor& tensor, const char* name, const Tensor& other,
                          const char* other_name) const;
  void require_size(int64_t size, const char* name) const;

  DType dtype(const Tensor& tensor, const char* name) const;
  DType floating_dtype(const Tensor& tensor, const char* name) const;

  // The tensor's elements in row-major order, copied only if they are not stored so.
  const void* contiguous(const Tensor& tensor, const char* name);
  IndexArray indices_of_any_shape(const Tensor& tensor, const char* name);
  IndexArray indices(const Tensor& tensor, const char* name);
  IndexArray indices(const OptionalTensor& tensor, const char* name);
  // Pointers over `num_entries` entries that have no columns.
  Csr segments(const Tensor& pointers, const char* name, int64_t num_entries, bool covers_entries);
  Csr csr(const Tensor& rowptr, const Tensor& col, int64_t num_cols);

  // The one int64 from which a kernel draws, in device memory.
  const int64_t* seed(const Tensor& tensor);

  Tensor empty(const Shape& shape, ScalarType type);
  // A vector of `type`, which must be able to hold `largest`.
  Tensor empty_indices(int64_t size, ScalarType type, int64_t largest);
  void* allocate_bytes(int64_t bytes) override;

  void run(const Problem& problem) { backend_->run(problem); }
  int64_t read(const int64_t* number) { return backend_->read(number); }

 private:
  const char* operator_name_;
  const char* anchor_name_;
  int32_t device_type_ = 0;
  int32_t device_index_ = 0;
  std::unique_ptr<Backend> backend_;
  std::vector<Tensor> temporaries_;
};

IndexOutput index_output(const Tensor& tensor);

}  // namespace fastsparse::ops
