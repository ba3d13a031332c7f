// Sparse times sparse, row by row (Gustavson's method). Each thread has a workspace as long as a
// row of the product. The index arrays of one call all have the same width.
#pragma once

#include <array>

#include "core/dtype.h"
#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

// Writes the product's pointers: left.num_rows + 1 of them. Returns false instead, as early as it
// can, if the product has more than `most_entries`.
bool count_product(Context& context, const Csr& left, const Csr& right, int64_t most_entries,
                   int64_t* rowptr);

// Writes the product's columns, ascending and distinct in each row, after `count_product`.
void list_product(Context& context, const Csr& left, const Csr& right, const int64_t* rowptr,
                  IndexOutput col);

// The sum of left[i, k] * right[k, j] * product[i, j] is linear in each of the three matrices. This
// is its gradient in the values of one, given those of the other two. The gradient in `product` is
// left @ right, and the other two are that product's backward pass.
struct ProductValues {
  enum Matrix : uint8_t { kLeft, kRight, kProduct };

  std::array<Csr, 3> patterns;
  std::array<const void*, 3> values{};  // that of `wanted` is not read
  Matrix wanted = kProduct;
  DType dtype = DType::kFloat32;  // or kFloat64
  void* out = nullptr;
};

void spgemm_numeric(Context& context, const ProductValues& problem);

}  // namespace fastsparse::cpu
