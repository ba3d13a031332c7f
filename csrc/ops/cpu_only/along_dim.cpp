// Scatter and gather by an index of the rank of `src`, whose axes of size 1 are broadcast.
#include "cpu/reduce/along_dim.h"

#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

cpu::AlongDim problem_of(const Call& call, const Tensor& members, const Tensor& groups, int64_t dim,
                         const Tensor& index) {
  call.require_same_device(index, "index");
  const DType dtype = call.dtype(members, "src");
  call.require(dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kInt64,
               "src has dtype ", members.scalar_type(),
               ", but it must be float32, float64 or int64");
  const ScalarType type = index.scalar_type();
  call.require(type == ScalarType::Long || type == ScalarType::Int, "index has dtype ", type,
               ", but it must be int32 or int64");
  const Shape shape = shape_of(members);
  const Shape given = shape_of(index);
  cpu::AlongDim problem{.dtype = dtype,
                        .index = {index.const_data_ptr(), 0, type == ScalarType::Long, "index"},
                        .num_groups = groups.size(dim)};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    call.require(given.size() == shape.size() && (given[axis] == 1 || given[axis] == shape[axis]),
                 "index has shape ", given, ", which does not broadcast to ", shape);
    (axis == dim ? problem.along : problem.others.emplace_back()) = {
        shape[axis], given[axis] == 1 ? 0 : index.stride(axis), members.stride(axis),
        groups.stride(axis)};
  }
  return problem;
}

// The shape of `src` with another size along `dim`.
Layout resized(const Call& call, const Tensor& src, int64_t dim, int64_t size) {
  call.require_size(size, "the size of the result");
  return Layout::around(call, src, "src", dim).with_rows(size);
}

Tensor sum_along_dim(const Tensor& src, int64_t dim, int64_t size, const Tensor& index) {
  Call call("scatter_sum", src, "src");
  cpu::Context context("scatter_sum", call, torch_threads());
  const Layout layout = resized(call, src, dim, size);
  Tensor out = call.empty(layout.shape, src.scalar_type());
  cpu::sum_along_dim(context, problem_of(call, src, out, layout.row_axis, index),
                     src.const_data_ptr(), out.mutable_data_ptr(), false);
  return out;
}

// The one operator that writes to an argument. Its caller has to tell autograd.
void add_along_dim(const Tensor& out, const Tensor& src, int64_t dim, const Tensor& index) {
  Call call("scatter_sum", src, "src");
  cpu::Context context("scatter_sum", call, torch_threads());
  call.require_same_device(out, "out");
  call.require_same_dtype(out, "out", src, "src");
  const Layout layout = resized(call, src, dim, Layout::around(call, out, "out", dim).num_rows);
  call.require(shape_of(out) == layout.shape && out.is_contiguous(), "out has shape ",
               shape_of(out), ", but it must be contiguous with shape ", layout.shape);
  cpu::sum_along_dim(context, problem_of(call, src, out, layout.row_axis, index),
                     src.const_data_ptr(), out.mutable_data_ptr(), true);
}

std::tuple<Tensor, Tensor> extremum_along_dim(const Tensor& src, int64_t dim, int64_t size,
                                              const Tensor& index, bool largest) {
  const char* name = largest ? "scatter_max" : "scatter_min";
  Call call(name, src, "src");
  cpu::Context context(name, call, torch_threads());
  const Layout layout = resized(call, src, dim, size);
  Tensor out = call.empty(layout.shape, src.scalar_type());
  Tensor arg = call.empty(layout.shape, ScalarType::Long);
  cpu::extremum_along_dim(context, problem_of(call, src, out, layout.row_axis, index), largest,
                          src.const_data_ptr(), out.mutable_data_ptr(),
                          static_cast<int64_t*>(arg.mutable_data_ptr()));
  return {out, arg};
}

Tensor gather_along_dim(const Tensor& src, int64_t dim, int64_t size, const Tensor& index) {
  Call call("gather", src, "src");
  cpu::Context context("gather", call, torch_threads());
  const Layout layout = resized(call, src, dim, size);
  Tensor out = call.empty(layout.shape, src.scalar_type());
  cpu::gather_along_dim(context, problem_of(call, out, src, layout.row_axis, index),
                        src.const_data_ptr(), out.mutable_data_ptr());
  return out;
}

constexpr const char* kLinear = "(Tensor src, int dim, SymInt size, Tensor index) -> Tensor";

const Operators kOperators{
    define<&sum_along_dim>("_sum_along_dim", kLinear),
    define<&gather_along_dim>("_gather_along_dim", kLinear),
    define<&add_along_dim>("_add_along_dim_",
                           "(Tensor(a!) out, Tensor src, int dim, Tensor index) -> ()"),
    define<&extremum_along_dim>(
        "_extremum_along_dim",
        "(Tensor src, int dim, SymInt size, Tensor index, bool largest) -> (Tensor, Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
