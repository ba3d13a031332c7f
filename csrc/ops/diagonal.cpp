// Edits return value, rowptr and col. Without values the first tensor is empty.
#include <cmath>

#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

using Edited = std::tuple<Tensor, Tensor, Tensor>;

// The shape of `value` with another number of entries.
Shape resized(const Tensor& value, int64_t count) {
  Shape shape = shape_of(value);
  shape.front() = count;
  return shape;
}

int64_t bytes_per_entry(const Call& call, const Tensor& value, const Csr& csr) {
  const Shape shape = shape_of(value);
  call.require(!shape.empty() && shape.front() == csr.num_entries, "value has shape ", shape,
               ", but there are ", csr.num_entries, " entries");
  auto bytes = static_cast<int64_t>(value.element_size());
  for (size_t axis = 1; axis < shape.size(); ++axis) bytes *= shape[axis];
  return bytes;
}

// fill_ refuses a number that is too large, but would truncate or wrap these.
bool holds(ScalarType type, double number) {
  const bool is_whole = number == std::trunc(number);
  switch (type) {
    case ScalarType::Bool:
      return number == 0 || number == 1;
    case ScalarType::Byte:
      return is_whole && number >= 0;
    case ScalarType::Char:
    case ScalarType::Short:
    case ScalarType::Int:
    case ScalarType::Long:
      return is_whole;
    default:
      return true;
  }
}

class DiagonalEditor {
 public:
  DiagonalEditor(const char* name, const Tensor& rowptr, const Tensor& col, int64_t num_cols,
                 int64_t offset, bool inserts)
      : call_(name, col, "col"), index_type_(col.scalar_type()) {
    const Csr csr = call_.csr(rowptr, col, num_cols);
    edit_.counted = {.csr = csr, .diagonal = Diagonal::of(csr, offset), .inserts = inserts};
  }

  void carry_values(const Tensor& value) {
    edit_.value_bytes = bytes_per_entry(call_, value, edit_.counted.csr);
    edit_.values = call_.contiguous(value, "value");
    value_ = value;
  }

  const Tensor& required(const OptionalTensor& value) const {
    if (!value) call_.reject("value is None, so the diagonal can only be ones; pass ones as value");
    return *value;
  }

  void insert_values(const Tensor& value, const Tensor& diagonal) {
    carry_values(value);
    call_.require_same_dtype(diagonal, "diagonal", value, "value");
    const Shape shape = shape_of(diagonal);
    const Shape expected = resized(value, num_inserted());
    call_.require(shape == expected, "the diagonal's values have shape ", shape, ", but ", expected,
                  " is needed");
    edit_.diagonal_values = call_.contiguous(diagonal, "diagonal");
  }

  void insert_constant(const Tensor& value, double constant) {
    carry_values(value);
    call_.require(holds(value.scalar_type(), constant), "fill_value is ", std::to_string(constant),
                  ", which the dtype of value cannot hold");
    constants_ = call_.empty(resized(value, num_inserted()), value.scalar_type());
    edit_.diagonal_values = torch::stable::fill_(*constants_, constant).const_data_ptr();
  }

  Edited apply() {
    Tensor rowptr = count();
    edit_.new_num_entries = call_.read(edit_.counted.new_num_entries);
    const Diagonal& diagonal = edit_.counted.diagonal;
    Tensor col = call_.empty_indices(edit_.new_num_entries, index_type_,
                                     diagonal.first_col + num_inserted() - 1);
    Tensor value = value_
                       ? call_.empty(resized(*value_, edit_.new_num_entries), value_->scalar_type())
                       : call_.empty({0}, ScalarType::Float);
    edit_.new_col = index_output(col);
    edit_.new_values = value.mutable_data_ptr();
    call_.run(edit_);
    return {value, rowptr, col};
  }

  Tensor destinations() {
    const Tensor rowptr = count();
    edit_.new_num_entries = most_entries();
    Tensor destinations = call_.empty({most_entries()}, ScalarType::Long);
    edit_.destinations = index_output(destinations);
    call_.run(edit_);
    return destinations;
  }

 private:
  int64_t num_inserted() const { return edit_.counted.inserts ? edit_.counted.diagonal.length : 0; }
  int64_t most_entries() const { return edit_.counted.csr.num_entries + num_inserted(); }

  Tensor count() {
    Tensor rowptr =
        call_.empty_indices(edit_.counted.csr.num_rows + 1, index_type_, most_entries());
    edit_.counted.new_rowptr = index_output(rowptr);
    edit_.counted.new_num_entries = call_.allocate<int64_t>(1);
    call_.run(edit_.counted);
    return rowptr;
  }

  Call call_;
  ScalarType index_type_;
  ApplyDiagonalEdit edit_;
  OptionalTensor value_;
  OptionalTensor constants_;
};

Edited remove_diag(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                   int64_t num_cols, int64_t offset) {
  DiagonalEditor editor("remove_diag", rowptr, col, num_cols, offset, false);
  if (value) editor.carry_values(*value);
  return editor.apply();
}

Edited fill_diag(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                 int64_t num_cols, int64_t offset, double fill_value) {
  DiagonalEditor editor("fill_diag", rowptr, col, num_cols, offset, true);
  if (value || fill_value != 1) editor.insert_constant(editor.required(value), fill_value);
  return editor.apply();
}

Edited set_diag(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                int64_t num_cols, int64_t offset, const OptionalTensor& diagonal) {
  DiagonalEditor editor("set_diag", rowptr, col, num_cols, offset, true);
  if (diagonal) editor.insert_values(editor.required(value), *diagonal);
  if (value && !diagonal) editor.insert_constant(*value, 1.0);
  return editor.apply();
}

// For the gradients of the edits: see ApplyDiagonalEdit::destinations.
Tensor diag_destinations(const Tensor& rowptr, const Tensor& col, int64_t num_cols, int64_t offset,
                         bool inserts) {
  return DiagonalEditor("set_diag", rowptr, col, num_cols, offset, inserts).destinations();
}

std::string edit_signature(const std::string& more_arguments) {
  return "(Tensor rowptr, Tensor col, Tensor? value, SymInt num_cols, int offset=0" +
         more_arguments + ") -> (Tensor, Tensor, Tensor)";
}

const Operators kOperators{
    define<&remove_diag>("remove_diag", edit_signature("")),
    define<&fill_diag>("fill_diag", edit_signature(", float fill_value=1.0")),
    define<&set_diag>("set_diag", edit_signature(", Tensor? diagonal=None")),
    define<&diag_destinations>(
        "_diag_destinations",
        "(Tensor rowptr, Tensor col, SymInt num_cols, int offset, bool inserts) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
