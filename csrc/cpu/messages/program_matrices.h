// The matrices of a message program, as its products read them and its outer products write them.
//
// Columns are divided into packs of a register each, of which the last moves back to end with the
// columns, or is padded if it is the only one. A panel is `panel_packs` packs, or the rest of them.
// It holds its part of each row in turn, and the panels follow each other.
#pragma once

#include <vector>

#include "cpu/context.h"
#include "cpu/messages/program_steps.h"

namespace fastsparse::cpu {

// In elements.
inline int64_t size_in_panels(int64_t rows, int64_t columns, const ProgramKernels& kernels) {
  return rows * ceil_div(columns, kernels.lanes) * kernels.lanes;
}

// Whether a product takes ProductSteps::dots, as a pack of its columns would be mostly padding.
inline bool takes_dots(int64_t rows, int64_t columns, const ProgramKernels& kernels) {
  return 2 * columns <= kernels.lanes && rows >= 2 * columns && rows >= kernels.lanes;
}

// Whether an outer product is computed as its transpose, which has less padding.
inline bool is_outer_transposed(int64_t p, int64_t q, const ProgramKernels& kernels) {
  return size_in_panels(q, p, kernels) < size_in_panels(p, q, kernels);
}

// Copies each matrix once, into scratch memory and the program's type.
class PackedMatrices {
 public:
  PackedMatrices(Context& context, DType dtype, const ProgramKernels& kernels)
      : context_(context), dtype_(dtype), kernels_(kernels) {}

  // In panels, or column after column if it takes dots.
  std::byte* of(const ProgramOperand& matrix, int64_t columns);

 private:
  struct Packed {
    ProgramOperand matrix;
    int64_t columns;
    std::byte* data;
  };

  Context& context_;
  DType dtype_;
  const ProgramKernels& kernels_;
  std::vector<Packed> packed_;
};

// Writes the (p, q) result of an outer product from its sums, which are in panels.
void unpack_outer(Context& context, const double* sums, const ProgramResult& result, int64_t q,
                  const ProgramKernels& kernels);

}  // namespace fastsparse::cpu
