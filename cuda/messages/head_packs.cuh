// What one lane of a head walk reads and sums.
#pragma once

#include "core/checked.h"
#include "cuda/pack.cuh"

namespace fastsparse::cuda::heads {

// One head of a dense operand. Row kNoIndex and features past the end read as zeros.
template <class T, int kPack>
struct Head {
  FS_DEVICE Head(const DenseInput& rows, int64_t head, int64_t width)
      : data(static_cast<const T*>(rows.data) + rows.offset(head, 0)),
        row_stride(rows.row_stride),
        width(width) {}

  FS_DEVICE Pack<T, kPack> pack(int64_t row, int64_t feature) const {
    const bool is_missing = row == kNoIndex || feature >= width;
    return load_pack<kPack>(is_missing ? zero_tile<T>() : data + feature + row * row_stride);
  }

  const T* data;
  int64_t row_stride;
  int64_t width;
};

// A lane's pack of one row of a result.
template <class T, int kPack>
struct Sums {
  using Acc = Accumulator<T>;

  FS_DEVICE void add(Acc weight, const Pack<T, kPack>& pack) {
#pragma unroll
    for (int k = 0; k < kPack; ++k) element[k] += weight * widen(pack[k]);
  }

  FS_DEVICE void add(Acc weight, const Sums& other) {
#pragma unroll
    for (int k = 0; k < kPack; ++k) element[k] += weight * other.element[k];
  }

  FS_DEVICE void scale(Acc factor) {
#pragma unroll
    for (Acc& sum : element) sum *= factor;
  }

  // `head_row` counts the heads of all rows.
  FS_DEVICE void store(void* out, int64_t head_row, int64_t width, int64_t feature) const {
    if (feature >= width) return;
    Pack<T, kPack> pack;
#pragma unroll
    for (int k = 0; k < kPack; ++k) pack[k] = narrow<T>(element[k]);
    store_streaming(static_cast<T*>(out) + head_row * width + feature, pack);
  }

  Acc element[kPack] = {};
};

}  // namespace fastsparse::cuda::heads
