// The interface of the inner loops. They see a window: at most kWindowEntries consecutive entries,
// whose weights are accumulators. Staging a window in L1 takes absent, permuted and 16-bit values
// out of the inner loops' template parameters.
#pragma once

#include <cstdint>

#include "core/problems/reduce.h"
#include "core/problems/softmax.h"
#include "cpu/messages/attention_window.h"
#include "cpu/prefetch.h"

namespace fastsparse::cpu {

inline constexpr int64_t kWindowEntries = 1024;
inline constexpr int64_t kWindowRows = 512;
// Staged columns go on for this many entries past the window, for the sake of prefetching.
inline constexpr int64_t kLookahead = 64;
// Up to this many features, a sum runs along the entries and not along the features.
inline constexpr int64_t kWidestNarrowSum = 2;

struct ReduceWindow {
  int64_t num_rows = 0;
  const int32_t* bounds = nullptr;  // num_rows + 1 offsets into `col` and `weights`
  // With lookahead. The SIMD kernels check columns as they read them, which overlaps the wait for
  // them with the arithmetic. The plain kernel needs them checked. Only sums take int32.
  // A narrow sum also takes null, for the consecutive rows of a packed x from `first_entry` on.
  IndexArray col;
  int64_t num_cols = 0;
  const void* weights = nullptr;
  int64_t first_entry = 0;
  bool tag_by_column = false;

  const void* x = nullptr;
  int64_t x_stride = 0;
  int64_t width = 0;
  Prefetching prefetching;

  ReduceOutput output;
  int64_t output_offset = 0;  // of the first row
  bool streams = false;       // every pack of the output is aligned, and may bypass the caches
  void* states = nullptr;     // if set, the only row is left here as `width` reducer states

  FS_INLINE int64_t tag(int64_t entry, int64_t column) const {
    return tag_by_column ? column : first_entry + entry;
  }
};

// An output too large for the caches only evicts the rows of x on its way through them. A pack of
// 16-bit numbers is too short to be streamed.
inline bool should_stream(const GatherReduce& problem) {
  const DenseOutput& out = problem.output.values;
  const int64_t row_bytes = problem.width * element_bytes(problem.dtype);
  const int64_t stride_bytes = out.row_stride * element_bytes(problem.dtype);
  return problem.num_slices == 1 && element_bytes(problem.dtype) > 2 &&
         (reinterpret_cast<uintptr_t>(out.data) | row_bytes | stride_bytes) % kCacheLine == 0 &&
         problem.csr.num_rows * stride_bytes >= int64_t{8} << 20;
}

// Returns false to hand the window over to the plain kernel, as it does on a bad column.
using ReduceWindowFn = bool (*)(const ReduceWindow&);

// sums[e] += dot(a[row[e], :], b[col[e], :]), in accumulators. Entries are taken four at a time,
// so all three arrays are padded.
struct DotWindow {
  int64_t num_entries = 0;
  const int64_t* row = nullptr;
  const int64_t* col = nullptr;
  const void* a = nullptr;
  int64_t a_stride = 0;
  const void* b = nullptr;
  int64_t b_stride = 0;
  int64_t width = 0;
  Prefetching prefetching;
  void* sums = nullptr;
};

// A run of elements beside their groups' statistics. For kLogSoftmax, `sum` holds its logarithm.
struct SoftmaxRun {
  SoftmaxStep::Formula formula{};
  int64_t size = 0;
  const void* x = nullptr;
  const void* y = nullptr;
  const void* value = nullptr;
  const void* sum = nullptr;
  void* out = nullptr;
};

// The loops of one floating type in one instruction set.
struct FloatingKernels {
  ReduceWindowFn sum;
  ReduceWindowFn narrow_sum;
  ReduceWindowFn min;
  ReduceWindowFn max;
  ReduceWindowFn softmax_stats;
  void (*dot)(const DotWindow&);
  void (*softmax)(const SoftmaxRun&);
  void (*widen)(const void* values, int64_t count, void* accumulators);
};

struct ProgramKernels;
struct SearchKernels;
struct FarthestKernels;

struct SimdKernels {
  // Copies `count` indices from `first` on, and returns whether all lie in [0, bound).
  bool (*copy_indices)(const IndexArray& indices, int64_t first, int64_t count, int64_t bound,
                       int64_t* out);
  // Whether the indices in [begin, end), which is not empty, are neither negative nor falling.
  bool (*ascend)(const IndexArray& indices, int64_t begin, int64_t end);
  // Writes the pointers from `first_row` on as offsets from the first, which must lie in
  // [limit - kWindowEntries, limit]. Returns for how many rows, up to `most_rows`, they neither
  // decrease nor pass `limit`.
  int64_t (*copy_bounds)(const IndexArray& rowptr, int64_t first_row, int64_t most_rows,
                         int64_t limit, int32_t* out);
  void (*finish_streaming)();  // which the caller of a ReduceWindowFn that streams has to call
  FloatingKernels by_dtype[4];
  const AttentionKernels* attention;     // also by dtype
  const ProgramKernels* const* program;  // for float32 and float64
  const SearchKernels* search;
  const FarthestKernels* farthest;

  const FloatingKernels& of(DType dtype) const { return by_dtype[static_cast<int>(dtype)]; }
};

}  // namespace fastsparse::cpu
