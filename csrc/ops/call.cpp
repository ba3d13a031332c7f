#include "ops/call.h"

#include <algorithm>

namespace fastsparse::ops {
namespace {

int32_t device_type_of(const Tensor& tensor) {
  int32_t type = 0;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(tensor.get(), &type));
  return type;
}

std::string device_text(int32_t type, int32_t index) {
  if (type == aoti_torch_device_type_cpu()) return "cpu";
  if (type == aoti_torch_device_type_cuda()) return "cuda:" + std::to_string(index);
  return "another kind of device";
}

std::optional<DType> kernel_dtype(ScalarType type) {
  switch (type) {
    case ScalarType::Float:
      return DType::kFloat32;
    case ScalarType::Double:
      return DType::kFloat64;
    case ScalarType::Half:
      return DType::kFloat16;
    case ScalarType::BFloat16:
      return DType::kBFloat16;
    case ScalarType::Byte:
      return DType::kUInt8;
    case ScalarType::Char:
      return DType::kInt8;
    case ScalarType::Short:
      return DType::kInt16;
    case ScalarType::Int:
      return DType::kInt32;
    case ScalarType::Long:
      return DType::kInt64;
    default:
      return std::nullopt;
  }
}

// Sizes stay far enough below 2^63 for any one of them to be padded and counted in bytes.
constexpr int64_t kLargestSize = int64_t{1} << 58;

}  // namespace

std::string to_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

std::string to_text(ScalarType type) {
  return torch::headeronly::toString(type);
}

Call::Call(const char* operator_name, const Tensor& anchor, const char* anchor_name)
    : operator_name_(operator_name),
      anchor_name_(anchor_name),
      device_type_(device_type_of(anchor)),
      device_index_(anchor.get_device_index()),
      backend_(open_backend(operator_name, device_index_, *this)) {}

void Call::reject(const std::string& reason, ErrorKind kind) const {
  raise(kind, operator_name_, reason);
}

void Call::require_same_device(const Tensor& tensor, const char* name) const {
  const int32_t type = device_type_of(tensor);
  const int32_t index = tensor.get_device_index();
  if (type == device_type_ && (index == device_index_ || tensor.is_cpu())) return;
  reject(std::string(name) + " is on " + device_text(type, index) + ", but " + anchor_name_ +
         " is on " + device_text(device_type_, device_index_));
}

void Call::require_same_dtype(const Tensor& tensor, const char* name, const Tensor& other,
                              const char* other_name) const {
  require(tensor.scalar_type() == other.scalar_type(), name, " has dtype ", tensor.scalar_type(),
          ", but ", other_name, " has dtype ", other.scalar_type());
}

void Call::require_size(int64_t size, const char* name) const {
  require(0 <= size && size <= kLargestSize, name, " is ", size,
          ", outside the valid range [0, 2^58]");
}

DType Call::dtype(const Tensor& tensor, const char* name) const {
  if (const auto dtype = kernel_dtype(tensor.scalar_type())) return *dtype;
  reject(std::string(name) + " has dtype " + to_text(tensor.scalar_type()) +
         ", but it must be float16, bfloat16, float32, float64, uint8 or a signed integer");
}

DType Call::floating_dtype(const Tensor& tensor, const char* name) const {
  const auto dtype = kernel_dtype(tensor.scalar_type());
  if (dtype && is_floating(*dtype)) return *dtype;
  reject(std::string(name) + " has dtype " + to_text(tensor.scalar_type()) +
         ", but it must be float16, bfloat16, float32 or float64");
}

const void* Call::contiguous(const Tensor& tensor, const char* name) {
  require_same_device(tensor, name);
  if (tensor.is_contiguous()) return tensor.const_data_ptr();
  Tensor copy = empty(shape_of(tensor), tensor.scalar_type());
  torch::stable::copy_(copy, tensor);
  return temporaries_.emplace_back(std::move(copy)).const_data_ptr();
}

IndexArray Call::indices_of_any_shape(const Tensor& tensor, const char* name) {
  const ScalarType type = tensor.scalar_type();
  require(type == ScalarType::Long || type == ScalarType::Int, name, " has dtype ", type,
          ", but it must be int32 or int64");
  return {contiguous(tensor, name), tensor.numel(), type == ScalarType::Long, name};
}

IndexArray Call::indices(const Tensor& tensor, const char* name) {
  require(tensor.dim() == 1, name, " has ", tensor.dim(), " dimensions, but it must have one");
  return indices_of_any_shape(tensor, name);
}

IndexArray Call::indices(const OptionalTensor& tensor, const char* name) {
  return tensor ? indices(*tensor, name) : IndexArray{};
}

Csr Call::segments(const Tensor& pointers, const char* name, int64_t num_entries,
                   bool covers_entries) {
  require_size(num_entries, "the number of entries");
  const IndexArray rowptr = indices(pointers, name);
  require(rowptr.size > 0, name,
          " is empty, but it must hold one pointer more than there are rows");
  require(rowptr.size > 1 || num_entries == 0 || !covers_entries, name,
          " describes no rows, but there are ", num_entries, " entries");
  return {rowptr, {}, rowptr.size - 1, num_entries, num_entries, covers_entries};
}

Csr Call::csr(const Tensor& rowptr, const Tensor& col, int64_t num_cols) {
  require_size(num_cols, "the number of columns");
  const IndexArray columns = indices(col, "col");
  Csr csr = segments(rowptr, "rowptr", columns.size, true);
  csr.col = columns;
  csr.num_cols = num_cols;
  return csr;
}

const int64_t* Call::seed(const Tensor& tensor) {
  require(tensor.scalar_type() == ScalarType::Long && tensor.numel() == 1,
          "seed must be one int64");
  return static_cast<const int64_t*>(contiguous(tensor, "seed"));
}

Tensor Call::empty(const Shape& shape, ScalarType type) {
  Shape strides(shape.size());
  int64_t extent = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = extent;
    const bool overflows =
        __builtin_mul_overflow(extent, std::max<int64_t>(shape[axis], 1), &extent);
    require(!overflows, "a result of shape ", shape, " is too large");
  }
  using torch::stable::detail::from;
  using torch::stable::detail::to;
  AtenTensorHandle handle = nullptr;
  if (aoti_torch_empty_strided(std::ssize(shape), shape.data(), strides.data(),
                               to<int32_t>(from(type)), device_type_, device_index_,
                               &handle) != AOTI_TORCH_SUCCESS) {
    backend_->require_working();
    reject("out of memory on " + device_text(device_type_, device_index_) + " for a " +
               to_text(type) + " tensor of shape " + to_text(shape),
           ErrorKind::kMemory);
  }
  Tensor tensor(handle);
  backend_->on_allocation(tensor.mutable_data_ptr(),
                          tensor.numel() * static_cast<int64_t>(tensor.element_size()));
  return tensor;
}

Tensor Call::empty_indices(int64_t size, ScalarType type, int64_t largest) {
  require(type == ScalarType::Long || !needs_64_bits(largest), "the result holds indices up to ",
          largest, ", which is past int32; pass int64 indices");
  return empty({size}, type);
}

void* Call::allocate_bytes(int64_t bytes) {
  return temporaries_.emplace_back(empty({bytes}, ScalarType::Byte)).mutable_data_ptr();
}

IndexOutput index_output(const Tensor& tensor) {
  return {tensor.mutable_data_ptr(), tensor.numel(), tensor.scalar_type() == ScalarType::Long};
}

}  // namespace fastsparse::ops
