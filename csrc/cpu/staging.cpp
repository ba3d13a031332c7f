#include "cpu/staging.h"

#include <algorithm>
#include <numeric>

#include "cpu/instruction_set.h"

namespace fastsparse::cpu {
namespace {

template <class Acc>
constexpr auto kOnes = [] {
  std::array<Acc, kWindowEntries> ones{};
  ones.fill(1);
  return ones;
}();

}  // namespace

bool stage_indices(const IndexArray& indices, int64_t first, int64_t count, int64_t bound,
                   FaultLog& faults, StagedIndices& staged) {
  const int64_t size = indices.present() ? indices.size : bound;
  const int64_t available = lesser(count + kLookahead, size - first);
  std::fill(staged.begin() + available, staged.begin() + count + kLookahead, 0);
  if (!indices.present()) {
    std::iota(staged.begin(), staged.begin() + available, first);
    return true;
  }
  if (simd_kernels().copy_indices(indices, first, available, bound, staged.data())) return true;
  for (int64_t position = first; position < first + available; ++position) {
    if (checked_index(indices, position, bound, faults) == kNoIndex) break;
  }
  return false;
}

const void* stage_weights(DType dtype, const Weights& weights, int64_t slice, int64_t first,
                          int64_t count, const StagedIndices& order, void* buffer) {
  return visit_dtype(dtype, [&]<class T>() -> const void* {
    using Acc = Accumulator<T>;
    if (weights.data == nullptr) return kOnes<Acc>.data();
    const T* values = static_cast<const T*>(weights.data) + slice * weights.slice_stride;
    const int64_t stride = weights.entry_stride;
    auto* staged = static_cast<Acc*>(buffer);
    if (weights.index.present()) {
      for (int64_t i = 0; i < count; ++i) {
        prefetch(values + order[i + kLookahead] * stride);
        staged[i] = widen(values[order[i] * stride]);
      }
    } else if (stride == 1 && std::is_same_v<T, Acc>) {
      return values + first;
    } else if (stride == 1 && kIs16BitFloat<T>) {
      simd_kernels().of(dtype).widen(values + first, count, staged);
    } else {
      for (int64_t i = 0; i < count; ++i) staged[i] = widen(values[(first + i) * stride]);
    }
    return staged;
  });
}

void check_pointers(Context& context, const Csr& csr) {
  context.for_each_range(csr.num_rows + 1, 1, [&, csr](int64_t begin, int64_t end) {
    int64_t previous = begin == 0 ? 0 : greater<int64_t>(csr.rowptr[begin - 1], 0);
    for (int64_t position = begin; position < end; ++position) {
      const int64_t pointer = csr.rowptr[position];
      if (!check_pointer(csr, position, pointer, previous, context.faults())) return;
      previous = pointer;
    }
  });
}

}  // namespace fastsparse::cpu
