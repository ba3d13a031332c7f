// Products with the prepared form of a pattern. Only eager Python calls these, and keeps the form
// where no user can reach it.
#include "cpu/prepared/prepared.h"

#include "ops/registry.h"
#include "ops/spmm_operands.h"
#include "ops/torch_threads.h"

namespace fastsparse::ops {
namespace {

Tensor prepare(const Tensor& rowptr, const Tensor& col, int64_t num_cols) {
  Call call("prepare", col, "col");
  cpu::Context context("prepare", call, torch_threads());
  const Csr csr = call.csr(rowptr, col, num_cols);
  call.require(
      greater(greater(csr.num_rows, num_cols), csr.num_entries) <= cpu::prepared::kLargestSize,
      "the rows, columns and entries must each number less than 2^30");
  Tensor form;
  cpu::prepared::prepare(context, csr, [&](int64_t bytes) {
    form = call.empty({bytes}, ScalarType::Byte);
    return form.mutable_data_ptr();
  });
  return form;
}

Tensor spmm_prepared(const Tensor& blob, const Tensor& rowptr, const Tensor& col,
                     const OptionalTensor& order, const OptionalTensor& value, const Tensor& x,
                     bool mean) {
  const char* name = mean ? "spmm_mean" : "spmm_sum";
  Call call(name, x, "x");
  cpu::Context context(name, call, torch_threads());
  SpmmOperands operands(call, rowptr, col, order, value, x);
  const Csr& csr = operands.problem.csr;
  const auto form = cpu::prepared::open(call.contiguous(blob, "form"), blob.numel());
  call.require(form && form->num_rows == csr.num_rows && form->num_cols == csr.num_cols &&
                   form->num_entries == csr.num_entries,
               "the prepared form is not of a matrix with these sizes");
  const ReduceResult result = operands.allocate(mean ? Reduction::kMean : Reduction::kSum, false);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): required above
  cpu::prepared::multiply(context, *form, operands.problem);
  return result.values;
}

const Operators kOperators{
    define<&prepare>("_prepare", "(Tensor rowptr, Tensor col, int num_cols) -> Tensor"),
    define<&spmm_prepared>("_spmm_prepared",
                           "(Tensor form, Tensor rowptr, Tensor col, Tensor? order, Tensor? value, "
                           "Tensor x, bool mean) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
