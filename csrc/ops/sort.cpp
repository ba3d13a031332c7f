// Stable sorts of indices. Results have the dtype of the input unless the schema says otherwise.
#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Pair = std::tuple<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

// Returns the sorted index and the int64 permutation, as torch.sort does.
Pair index_sort(const Tensor& index, int64_t bound) {
  Call call("index_sort", index, "index");
  call.require(bound >= 0, "bound is ", bound, ", but it must not be negative");
  const IndexArray keys = call.indices(index, "index");
  Tensor sorted = call.empty({keys.size}, index.scalar_type());
  Tensor order = call.empty({keys.size}, ScalarType::Long);
  call.run(IndexSort{keys, bound, index_output(order), index_output(sorted), {}});
  return {sorted, order};
}

// Returns the `ptr` and `order` that the operators over groups take.
Pair group_index(const Tensor& index, int64_t size) {
  Call call("group_index", index, "index");
  call.require_size(size, "size");
  const IndexArray keys = call.indices(index, "index");
  Tensor ptr = call.empty_indices(size + 1, index.scalar_type(), keys.size);
  Tensor order = call.empty_indices(keys.size, index.scalar_type(), keys.size);
  call.run(IndexSort{keys, size, index_output(order), {}, index_output(ptr)});
  return {ptr, order};
}

// Returns colptr, row and the permutation of the entries.
Triple csr2csc(const Tensor& rowptr, const Tensor& col, int64_t num_cols, bool int32) {
  Call call("csr2csc", col, "col");
  const Csr csr = call.csr(rowptr, col, num_cols);
  const ScalarType type = int32 ? ScalarType::Int : col.scalar_type();
  Tensor colptr = call.empty_indices(num_cols + 1, type, csr.num_entries);
  Tensor row = call.empty_indices(csr.num_entries, type, csr.num_rows);
  Tensor order = call.empty_indices(csr.num_entries, type, csr.num_entries);
  call.run(Transpose{csr, index_output(colptr), index_output(row), index_output(order)});
  return {colptr, row, order};
}

IndexOutput scratch_like(Call& call, const IndexArray& array) {
  return call.allocate_indices(array.size, array.is_64_bit ? INT64_MAX : 0);
}

// Orders entries by row, then column, and returns row, col and the permutation. Two stable sorts
// do it without forming row * num_cols + col, which can overflow.
Triple sort_entries(const Tensor& row, const Tensor& col, int64_t num_rows, int64_t num_cols) {
  Call call("sort_entries", col, "col");
  call.require(num_rows >= 0 && num_cols >= 0, "the sizes must not be negative");
  call.require_same_dtype(row, "row", col, "col");
  const IndexArray rows = call.indices(row, "row");
  const IndexArray cols = call.indices(col, "col");
  const int64_t count = cols.size;
  call.require(rows.size == count, "row has ", rows.size, " elements, but col has ", count);
  Tensor sorted_row = call.empty({count}, col.scalar_type());
  Tensor sorted_col = call.empty({count}, col.scalar_type());
  Tensor order = call.empty_indices(count, col.scalar_type(), count);

  const IndexOutput by_col = scratch_like(call, cols);
  const IndexOutput then_by_row = call.allocate_indices(count, count);
  const IndexOutput rows_by_col = index_output(sorted_col);  // free until the last step
  call.run(IndexSort{cols, num_cols, by_col, {}, {}});
  call.run(Gather::of_indices(rows, by_col.as_input("order"), rows_by_col));
  call.run(IndexSort{rows_by_col.as_input("row (ordered by col)"),
                     num_rows,
                     then_by_row,
                     index_output(sorted_row),
                     {}});
  call.run(Gather::of_indices(by_col.as_input("order"), then_by_row.as_input("order"),
                              index_output(order)));
  call.run(
      Gather::of_indices(cols, index_output(order).as_input("order"), index_output(sorted_col)));
  return {sorted_row, sorted_col, order};
}

const Operators kOperators{
    define<&index_sort>("index_sort", "(Tensor index, SymInt bound) -> (Tensor, Tensor)"),
    define<&group_index>("group_index", "(Tensor index, SymInt size) -> (Tensor, Tensor)"),
    define<&csr2csc>("csr2csc",
                     "(Tensor rowptr, Tensor col, SymInt num_cols, bool int32=False) -> (Tensor, "
                     "Tensor, Tensor)"),
    define<&sort_entries>(
        "sort_entries",
        "(Tensor row, Tensor col, SymInt num_rows, SymInt num_cols) -> (Tensor, Tensor, Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
