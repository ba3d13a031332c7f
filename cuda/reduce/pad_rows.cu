#include "cuda/reduce/pad_rows.h"

#include "cuda/coordinates.cuh"
#include "cuda/pack.cuh"

namespace fastsparse::cuda {
namespace {

template <class T>
__global__ void pad_rows_kernel(DenseInput rows, int64_t width, Box packs,
                                Pack<T, kFullPack<T>>* padded) {
  const int64_t index = thread_index();
  if (!packs.contains(index)) return;
  const Coordinates at = packs.coordinates(index);
  const T* row = static_cast<const T*>(rows.data) + rows.offset(at.slice, at.row);
  Pack<T, kFullPack<T>> pack{};
#pragma unroll
  for (int i = 0; i < kFullPack<T>; ++i) {
    const int64_t feature = at.column * kFullPack<T> + i;
    if (feature < width) pack[i] = row[feature];
  }
  padded[index] = pack;
}

}  // namespace

bool repays_padding(const Context& context, const DenseShape& shape, int64_t num_gathers) {
  return shape.row_bytes() > int64_t{2} * kWidestLoad &&
         num_gathers / context.tuning().reuse >= greater<int64_t>(shape.num_rows, 1);
}

DenseInput pad_rows(Context& context, const DenseInput& rows, const DenseShape& shape,
                    int64_t alignment) {
  const int64_t packs_per_row = ceil_div(shape.row_bytes(), alignment) * alignment / kWidestLoad;
  const Box packs(shape.num_slices, shape.num_rows, packs_per_row);
  return visit_floating(shape.dtype, [&]<class T>() {
    auto* padded = context.scratch().allocate<Pack<T, kFullPack<T>>>(packs.threads().count);
    launch(context, pad_rows_kernel<T>, packs.threads(), rows, shape.width, packs, padded);
    const int64_t row_stride = packs_per_row * kFullPack<T>;
    return DenseInput{padded, shape.num_rows * row_stride, row_stride};
  });
}

}  // namespace fastsparse::cuda
