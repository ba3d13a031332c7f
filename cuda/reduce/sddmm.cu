// A warp takes 32 consecutive entries, whatever rows they lie in, so hubs need no special care. A
// group of lanes works through its own lanes' entries, and each lane keeps its entry's product.
#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "cuda/reduce/pad_rows.h"
#include "cuda/search.cuh"

namespace fastsparse::cuda {
namespace {

constexpr int kWarpsPerBlock = 4;
constexpr int kEntriesInFlight = 4;
// A group reads one cache line at a time. A wider one would spend more shuffles on each entry.
constexpr int64_t kGroupBytes = 128;

struct SddmmPlan {
  int64_t num_warps = 0;
  Team group;
  int64_t num_outputs = 1;  // per entry
  Divisor outputs;
  int64_t slices_per_output = 1;
};

// The two rows of an entry, in the warp's first slice.
template <class T>
struct Operands {
  const T* a;
  const T* b;
};

// Adds the calling lane's share of each entry's product.
template <int kPack, class T, int kBatch>
FS_DEVICE void add_products(const Sddmm& problem, const SddmmPlan& plan,
                            Operands<T> (&entries)[kBatch], Accumulator<T> (&sums)[kBatch]) {
#pragma unroll 1
  for (int64_t slice = 0; slice < plan.slices_per_output; ++slice) {
#pragma unroll 1
    for (int64_t feature = int64_t{plan.group.rank()} * kPack; feature < problem.width;
         feature += int64_t{plan.group.size()} * kPack) {
      Pack<T, kPack> left[kBatch];
      Pack<T, kPack> right[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        right[i] = load_pack<kPack>(entries[i].b + feature);
        left[i] = load_pack<kPack>(entries[i].a + feature);  // neighbours share it through L1
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
#pragma unroll
        for (int k = 0; k < kPack; ++k) sums[i] += widen(left[i][k]) * widen(right[i][k]);
      }
    }
#pragma unroll
    for (Operands<T>& entry : entries) {
      entry = {entry.a + problem.a.slice_stride, entry.b + problem.b.slice_stride};
    }
  }
}

// The product of the calling lane's `own` rows. Its group works on kBatch entries at a time.
template <int kBatch, int kPack, class T>
FS_DEVICE Accumulator<T> product_of(const Sddmm& problem, const SddmmPlan& plan, Operands<T> own) {
  const Team group = plan.group;
  Accumulator<T> product = 0;
#pragma unroll 1
  for (int first = 0; first < group.size(); first += kBatch) {
    Operands<T> entries[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) entries[i] = group.from(first + i, own);
    Accumulator<T> sums[kBatch] = {};
    add_products<kPack>(problem, plan, entries, sums);
#pragma unroll 1
    for (int distance = 1; distance < group.size(); distance *= 2) {
#pragma unroll
      for (auto& sum : sums) sum += exchange(sum, distance);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (group.rank() == first + i) product = sums[i];
    }
  }
  return product;
}

// The row of each lane's entry, which is one of the 32 from `first` on.
FS_DEVICE int64_t row_of_lane(const Csr& csr, int64_t first, int64_t entry) {
  const int64_t first_row = warp_row_of_entry(csr, first);
  // Only empty rows can put it further on.
  int64_t end = lesser(first_row + kWarpSize, csr.num_rows);
  if (csr.rowptr[end] <= entry) end = csr.num_rows;
  return lower_bound(csr.rowptr, first_row + 1, end, entry + 1) - 1;
}

template <class T, int kPack>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarpSize, 5)
    sddmm_kernel(Sddmm problem, SddmmPlan plan, FaultSink faults) {
  const Csr& csr = problem.csr;
  const int64_t warp = warp_index();
  check_pointers(csr, thread_index(), faults);
  if (warp >= plan.num_warps) return;
  const auto [chunk, output] = plan.outputs.divide(warp);
  // Spare lanes repeat the last entry and a bad column reads row 0, so that no load has a branch.
  const int64_t position = chunk * kWarpSize + lane_index();
  const int64_t entry = lesser(position, csr.num_entries - 1);
  const int64_t column = csr.col.present() ? load_streaming(csr.col, entry) : entry;
  const bool is_valid = in_range(column, csr.num_cols);
  const int64_t row = row_of_lane(csr, chunk * kWarpSize, entry);
  const Span span = quickly_checked_span(csr, row, faults);
  const bool is_in_row = span.begin <= entry && entry < span.end;
  const Operands<T> own{
      static_cast<const T*>(problem.a.data) + problem.a.offset(output, row),
      static_cast<const T*>(problem.b.data) + problem.b.offset(output, is_valid ? column : 0)};

  const Accumulator<T> product = plan.group.size() >= kEntriesInFlight
                                     ? product_of<kEntriesInFlight, kPack>(problem, plan, own)
                                     : product_of<1, kPack>(problem, plan, own);
  if (position != entry) return;
  if (!is_valid) checked_index(csr.col, entry, csr.num_cols, faults);
  static_cast<T*>(problem.out)[entry * plan.num_outputs + output] =
      is_valid && is_in_row ? narrow<T>(product) : faulty_value<T>();
}

// Returns whether both operands can be read in 16-byte packs, after padding them if that pays.
bool prepare_packs(Context& context, Sddmm& problem) {
  const auto fits_packs = [&](const DenseInput& rows) {
    return widest_row_access(rows, problem.width, element_bytes(problem.dtype)) == kWidestLoad;
  };
  if (fits_packs(problem.a) && fits_packs(problem.b)) return true;
  const Csr& csr = problem.csr;
  const auto shape = [&](int64_t num_rows) {
    return DenseShape{problem.dtype, problem.num_slices, num_rows, problem.width};
  };
  if (!repays_padding(context, shape(csr.num_rows + csr.num_cols), csr.num_entries)) return false;
  // The zeros at the end of both rows add nothing to their product.
  if (!fits_packs(problem.a)) {
    problem.a = pad_rows(context, problem.a, shape(csr.num_rows), kWidestLoad);
  }
  if (!fits_packs(problem.b)) {
    problem.b = pad_rows(context, problem.b, shape(csr.num_cols), kWidestLoad);
  }
  return true;
}

template <class T, int kPack>
void launch_sddmm(Context& context, const Sddmm& problem) {
  const int64_t most_lanes = lesser<int64_t>(kGroupBytes / (kPack * sizeof(T)), kWarpSize);
  const int64_t num_outputs = problem.sum_slices ? 1 : problem.num_slices;
  const SddmmPlan plan{.num_warps = ceil_div(problem.csr.num_entries, kWarpSize) * num_outputs,
                       .group = {ceil_log2(lesser(ceil_div(problem.width, kPack), most_lanes))},
                       .num_outputs = num_outputs,
                       .outputs = Divisor(num_outputs),
                       .slices_per_output = problem.sum_slices ? problem.num_slices : 1};
  // A thread also checks one row's pointers.
  const int64_t num_warps = greater(plan.num_warps, ceil_div(problem.csr.rowptr.size, kWarpSize));
  launch(context, sddmm_kernel<T, kPack>, warps(num_warps, kWarpsPerBlock), problem, plan,
         context.faults());
}

}  // namespace

void run(Context& context, const Sddmm& problem) {
  Sddmm prepared = problem;
  if (problem.csr.num_cols == 0) prepared.width = 0;  // b has no row 0, and every entry is faulty
  const bool uses_packs = prepare_packs(context, prepared);
  visit_floating(problem.dtype, [&]<class T>() {
    if (uses_packs) {
      launch_sddmm<T, kFullPack<T>>(context, prepared);
    } else {
      launch_sddmm<T, 1>(context, prepared);
    }
  });
}

}  // namespace fastsparse::cuda
