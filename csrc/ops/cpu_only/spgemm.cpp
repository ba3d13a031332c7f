// Sparse times sparse: first the pattern, then the values on it.
#include "cpu/matrix/spgemm.h"

#include <tuple>

#include "cpu/memory_limit.h"
#include "ops/call.h"
#include "ops/registry.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

constexpr const char* kName = "spspmm";

Csr pattern(Call& call, const Tensor& rowptr, const Tensor& col, int64_t num_cols,
            const Tensor& left_col) {
  call.require_same_dtype(rowptr, "a rowptr", left_col, "left_col");
  call.require_same_dtype(col, "a col", left_col, "left_col");
  return call.csr(rowptr, col, num_cols);
}

std::pair<Csr, Csr> factors(Call& call, const Tensor& left_rowptr, const Tensor& left_col,
                            const Tensor& right_rowptr, const Tensor& right_col, int64_t num_cols) {
  Csr right = pattern(call, right_rowptr, right_col, num_cols, left_col);
  Csr left = pattern(call, left_rowptr, left_col, right.num_rows, left_col);
  left.rowptr.name = "the left rowptr";
  left.col.name = "the left col";
  right.rowptr.name = "the right rowptr";
  right.col.name = "the right col";
  return {left, right};
}

std::tuple<Tensor, Tensor> spgemm_symbolic(const Tensor& left_rowptr, const Tensor& left_col,
                                           const Tensor& right_rowptr, const Tensor& right_col,
                                           int64_t num_cols) {
  Call call(kName, left_col, "left_col");
  const auto [left, right] =
      factors(call, left_rowptr, left_col, right_rowptr, right_col, num_cols);
  cpu::Context context(kName, call, torch_threads());
  auto* pointers = call.allocate<int64_t>(left.num_rows + 1);
  const int64_t most_entries = cpu::most_items(static_cast<int64_t>(left_col.element_size()));
  if (!cpu::count_product(context, left, right, most_entries, pointers)) {
    cpu::refuse_result(kName, "the product has over " + to_text(most_entries) + " entries");
  }
  const int64_t num_entries = pointers[left.num_rows];
  Tensor rowptr = call.empty_indices(left.num_rows + 1, left_col.scalar_type(), num_entries);
  const IndexOutput narrowed = index_output(rowptr);
  for (int64_t row = 0; row < narrowed.size; ++row) narrowed.set(row, pointers[row]);
  Tensor col = call.empty({num_entries}, left_col.scalar_type());
  cpu::list_product(context, left, right, pointers, index_output(col));
  return {rowptr, col};
}

// See ProductValues. `first` and `second` are the values of the two matrices that follow `wanted`
// in the cycle left, right, product.
Tensor spgemm_numeric(const Tensor& left_rowptr, const Tensor& left_col, const Tensor& right_rowptr,
                      const Tensor& right_col, const Tensor& rowptr, const Tensor& col,
                      int64_t num_cols, int64_t wanted, const Tensor& first, const Tensor& second) {
  Call call(kName, left_col, "left_col");
  call.require(in_range(wanted, 3), "wanted is ", wanted, ", but it must be 0, 1 or 2");
  const auto [left, right] =
      factors(call, left_rowptr, left_col, right_rowptr, right_col, num_cols);
  const Csr product = pattern(call, rowptr, col, num_cols, left_col);
  call.require(product.num_rows == left.num_rows, "the product has ", product.num_rows,
               " rows, but the left matrix has ", left.num_rows);
  call.require_same_dtype(first, "first", second, "second");
  cpu::ProductValues problem{.patterns = {left, right, product},
                             .wanted = static_cast<cpu::ProductValues::Matrix>(wanted),
                             .dtype = call.floating_dtype(first, "first")};
  call.require(element_bytes(problem.dtype) > 2, "the values must be float32 or float64");
  const auto set_values = [&](int64_t matrix, const Tensor& values, const char* name) {
    const int64_t num_entries = problem.patterns[matrix].num_entries;
    call.require(shape_of(values) == Shape{num_entries}, name, " has shape ", shape_of(values),
                 ", but its matrix has ", num_entries, " entries");
    problem.values[matrix] = call.contiguous(values, name);
  };
  set_values((wanted + 1) % 3, first, "first");
  set_values((wanted + 2) % 3, second, "second");
  Tensor out = call.empty({problem.patterns[wanted].num_entries}, first.scalar_type());
  problem.out = out.mutable_data_ptr();
  cpu::Context context(kName, call, torch_threads());
  cpu::spgemm_numeric(context, problem);
  return out;
}

const Operators kOperators{
    define<&spgemm_symbolic>(
        "_spgemm_symbolic",
        "(Tensor left_rowptr, Tensor left_col, Tensor right_rowptr, Tensor right_col, "
        "SymInt num_cols) -> (Tensor, Tensor)"),
    define<&spgemm_numeric>(
        "_spgemm_numeric",
        "(Tensor left_rowptr, Tensor left_col, Tensor right_rowptr, Tensor right_col, "
        "Tensor rowptr, Tensor col, SymInt num_cols, int wanted, Tensor first, "
        "Tensor second) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
