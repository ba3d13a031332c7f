#include "cpu/reduce/feature_tiles.h"

#include <cstddef>
#include <cstring>

#include "cpu/kernels.h"
#include "cpu/locality.h"
#include "cpu/prefetch.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

// Not read from the machine, because the order of additions depends on them.
constexpr int64_t kLargestCachedX = int64_t{28} << 20;
constexpr int64_t kLargestTile = int64_t{24} << 20;

// Copies `num_lines` cache lines' worth from each row of `x` into consecutive rows of `tile`.
void copy_tile(Context& context, const std::byte* x, int64_t x_stride, int64_t num_rows,
               int64_t num_lines, std::byte* tile) {
  constexpr int64_t kRowsAhead = 32;
  const int64_t bytes = num_lines * kCacheLine;
  context.for_each_range(num_rows, bytes / 4, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      prefetch_row(Prefetch::kToL2, x, (row + kRowsAhead) * x_stride, bytes);
      for (int64_t byte = 0; byte < bytes; byte += kCacheLine) {
        std::memcpy(tile + row * bytes + byte, x + row * x_stride + byte, kCacheLine);
      }
    }
  });
}

}  // namespace

bool suits_feature_tiles(const GatherReduce& problem) {
  // The copy and the further passes over the pattern pay once a row of x is read this often.
  constexpr int64_t kLeastReads = 32;
  constexpr int64_t kNearBytes = int64_t{2} << 20;
  constexpr int64_t kLag = 4099;  // leaves all but the longest rows, in step with no regular mesh
  const Csr& csr = problem.csr;
  const int64_t row_bytes = problem.width * element_bytes(problem.dtype);
  return is_floating(problem.dtype) && is_sum_or_mean(problem.output.reduction) &&
         problem.num_slices == 1 && csr.num_cols <= kLargestTile / kCacheLine &&
         csr.num_cols * row_bytes > kLargestCachedX &&
         csr.num_entries >= kLeastReads * csr.num_cols &&
         is_scattered(csr.col, kLag, ceil_div(kNearBytes, row_bytes));
}

void reduce_by_feature_tiles(Context& context, const GatherReduce& problem) {
  const int64_t size = element_bytes(problem.dtype);
  const int64_t row_bytes = problem.width * size;
  const int64_t num_rows = problem.csr.num_cols;
  const bool fit_two_lines = num_rows * 2 * kCacheLine <= kLargestTile;
  const int64_t step = (fit_two_lines ? 2 : 1) * kCacheLine;
  auto* tile = context.scratch().allocate<std::byte>(num_rows * step);

  GatherReduce part = problem;
  part.weights = in_entry_order(context, problem);  // since every tile reads them
  for (int64_t done = 0; done < row_bytes; done += step) {
    // The last tile is whole lines too, and overlaps the one before it if it has to.
    const int64_t num_lines = ceil_div(lesser(step, row_bytes - done), kCacheLine);
    const int64_t first = lesser(done, row_bytes - num_lines * kCacheLine);
    copy_tile(context, static_cast<const std::byte*>(problem.x.data) + first,
              problem.x.row_stride * size, num_rows, num_lines, tile);
    part.width = num_lines * kCacheLine / size;
    part.x = {tile, 0, part.width};
    part.output.values.data = static_cast<std::byte*>(problem.output.values.data) + first;
    run(context, part);
  }
}

}  // namespace fastsparse::cpu
