#include "cpu/messages/program_matrices.h"

#include <algorithm>

namespace fastsparse::cpu {
namespace {

// The part of each row that one register holds.
struct ColumnPack {
  int64_t offset;  // of its first row, among the panels
  int64_t pitch;   // from row to row
  int64_t column;
  int64_t count;    // of columns
  int64_t overlap;  // with the pack before it
};

template <class Body>
void for_each_pack(Context& context, int64_t rows, int64_t columns, const ProgramKernels& kernels,
                   const Body& body) {
  const int64_t lanes = kernels.lanes;
  const int64_t per_panel = kernels.products.panel_packs;
  const int64_t num_packs = ceil_div(columns, lanes);
  const auto take_panels = [&](int64_t begin, int64_t end) {
    for (int64_t pack = begin * per_panel; pack < lesser(end * per_panel, num_packs); ++pack) {
      const int64_t first = pack / per_panel * per_panel;
      const int64_t column = clamped<int64_t>(columns - lanes, 0, pack * lanes);
      body(ColumnPack{.offset = (first * rows + pack - first) * lanes,
                      .pitch = lesser(per_panel, num_packs - first) * lanes,
                      .column = column,
                      .count = lesser(lanes, columns),
                      .overlap = pack * lanes - column});
    }
  };
  context.for_each_range(ceil_div(num_packs, per_panel), rows * per_panel * lanes, take_panels);
}

template <class From, class To>
void pack(Context& context, const ProgramOperand& matrix, int64_t columns,
          const ProgramKernels& kernels, To* out) {
  const int64_t rows = matrix.num_rows;
  const auto at = [data = static_cast<const From*>(matrix.data), row_stride = matrix.row_stride,
                   column_stride = matrix.column_stride](int64_t row, int64_t column) {
    return static_cast<To>(widen(data[row * row_stride + column * column_stride]));
  };
  if (takes_dots(rows, columns, kernels)) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) *out++ = at(row, column);
    }
    return;
  }
  if (columns < kernels.lanes) std::fill_n(out, size_in_panels(rows, columns, kernels), To{0});
  for_each_pack(context, rows, columns, kernels, [&](ColumnPack part) {
    for (int64_t row = 0; row < rows; ++row) {
      To* lanes = out + part.offset + row * part.pitch;
      for (int64_t i = 0; i < part.count; ++i) lanes[i] = at(row, part.column + i);
    }
  });
}

}  // namespace

std::byte* PackedMatrices::of(const ProgramOperand& matrix, int64_t columns) {
  for (const auto& [known, known_columns, data] : packed_) {
    if (known.data == matrix.data && known.dtype == matrix.dtype &&
        known.num_rows == matrix.num_rows && known_columns == columns &&
        known.row_stride == matrix.row_stride && known.column_stride == matrix.column_stride) {
      return data;
    }
  }
  auto* data = context_.scratch().allocate<std::byte>(
      size_in_panels(matrix.num_rows, columns, kernels_) * element_bytes(dtype_));
  visit_floating(matrix.dtype, [&]<class From>() {
    visit_program_type(dtype_, [&]<class To>() {
      pack<From>(context_, matrix, columns, kernels_, reinterpret_cast<To*>(data));
    });
  });
  packed_.push_back({matrix, columns, data});
  return data;
}

void unpack_outer(Context& context, const double* sums, const ProgramResult& result, int64_t q,
                  const ProgramKernels& kernels) {
  const int64_t p = result.num_rows;
  const bool is_transposed = is_outer_transposed(p, q, kernels);
  const int64_t rows = is_transposed ? q : p;
  const int64_t row_stride = is_transposed ? 1 : q;
  const int64_t column_stride = is_transposed ? q : 1;
  visit_program_type(result.dtype, [&]<class T>() {
    const auto unpack = [&](ColumnPack part) {
      T* out = static_cast<T*>(result.out) + part.column * column_stride;
      for (int64_t row = 0; row < rows; ++row) {
        const double* lanes = sums + part.offset + row * part.pitch;
        for (int64_t i = part.overlap; i < part.count; ++i) {
          out[row * row_stride + i * column_stride] = static_cast<T>(lanes[i]);
        }
      }
    };
    for_each_pack(context, rows, is_transposed ? p : q, kernels, unpack);
  });
}

}  // namespace fastsparse::cpu
