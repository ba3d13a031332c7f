#include "cpu/reduce/staging.h"

#include <algorithm>
#include <numeric>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"

namespace fastsparse::cpu {
namespace {

template <class Acc>
constexpr auto kOnes = [] {
  std::array<Acc, kWindowEntries> ones{};
  ones.fill(1);
  return ones;
}();

// `order` is a permutation of `size` positions, unless it returns false.
template <class T, class Index>
bool gather_weights(const T* values, int64_t stride, const Index* order, int64_t size,
                    int64_t first, int64_t count, Accumulator<T>* staged) {
  const int64_t distance = lesser(kLookahead, size - first - count);
  order += first;
  if (stride == 1 && size * int64_t{sizeof(T)} <= kPrivateCacheBytes) {
    // These values need no prefetch, which would cost as much as the rest.
    bool is_valid = true;
    for (int64_t i = 0; i < count; ++i) {
      if (const int64_t position = order[i]; in_range(position, size)) [[likely]] {
        staged[i] = widen(values[position]);
      } else {
        is_valid = false;
      }
    }
    return is_valid;
  }
  for (int64_t i = 0; i < count; ++i) {
    prefetch<Prefetch::kToL2>(values,
                              times<int64_t>(order[i + distance], stride * int64_t{sizeof(T)}));
    if (!in_range(order[i], size)) return false;
    staged[i] = widen(values[order[i] * stride]);
  }
  return true;
}

bool are_valid(const Csr& csr, int64_t begin, int64_t end) {
  const int64_t last = csr.rowptr[end - 1];
  const bool misses_start = begin == 0 && csr.rowptr[0] != 0;
  const bool misses_end = end == csr.num_rows + 1 && last != csr.num_entries;
  return last <= csr.num_entries && !(csr.covers_entries && (misses_start || misses_end)) &&
         simd_kernels().ascend(csr.rowptr, greater<int64_t>(begin - 1, 0), end);
}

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
                          int64_t count, FaultLog& faults, void* buffer) {
  return visit_dtype(dtype, [&]<class T>() -> const void* {
    using Acc = Accumulator<T>;
    if (weights.data == nullptr) return kOnes<Acc>.data();
    const T* values = static_cast<const T*>(weights.data) + slice * weights.slice_stride;
    const int64_t stride = weights.entry_stride;
    auto* staged = static_cast<Acc*>(buffer);
    if (weights.index.present()) {
      const bool is_valid = weights.index.visit([&](const auto* order) {
        return gather_weights(values, stride, order, weights.index.size, first, count, staged);
      });
      if (!is_valid) {
        StagedIndices unused;
        stage_indices(weights.index, first, count, weights.index.size, faults, unused);
        return nullptr;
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

Weights in_entry_order(Context& context, const GatherReduce& problem) {
  const Weights& weights = problem.weights;
  if (weights.data == nullptr || !weights.index.present()) return weights;
  const int64_t size = element_bytes(problem.dtype);
  void* ordered = context.scratch().allocate_bytes(weights.index.size * size);
  run(context, Gather{.index = weights.index,
                      .num_rows = weights.index.size,
                      .x = {weights.data, 0, weights.entry_stride},
                      .out = {ordered, 0, 1},
                      .width = 1,
                      .element_bytes = size});
  return {.data = ordered};
}

void check_pointers(Context& context, const Csr& csr) {
  context.for_each_range(csr.num_rows + 1, 1, [&, csr](int64_t begin, int64_t end) {
    if (are_valid(csr, begin, end)) return;
    int64_t previous = begin == 0 ? 0 : greater<int64_t>(csr.rowptr[begin - 1], 0);
    for (int64_t position = begin; position < end; ++position) {
      const int64_t pointer = csr.rowptr[position];
      if (!check_pointer(csr, position, pointer, previous, context.faults())) return;
      previous = pointer;
    }
  });
}

}  // namespace fastsparse::cpu
