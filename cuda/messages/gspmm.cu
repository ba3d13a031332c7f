// g-SpMM. A sum over rows is a pass of a head walk. The other targets have a result for
// each entry, so there a group of lanes takes one head of a batch of consecutive entries.
#include "cuda/kernels.h"
#include "cuda/messages/head_packs.cuh"
#include "cuda/messages/head_walk.cuh"

namespace fastsparse::cuda {
namespace {

using heads::kBatch;
using heads::LaneOrder;
using heads::Place;
using Target = GSpmm::Target;

// A batch holds up to three blocks of terms in registers, which eight 16-bit floats would overflow.
template <class T>
constexpr int kProductPack = lesser(kFullPack<T>, 4);

// The reader of a TermFormula: one pack of each entry of a batch, so that four loads are in flight.
template <class T, int kPack>
struct BatchReader {
  using Acc = Accumulator<T>;
  using Block = Terms<Acc, kBatch * kPack>;

  FS_DEVICE Block ones() const {
    Block block;
#pragma unroll
    for (Acc& value : block.value) value = 1;
    return block;
  }

  FS_DEVICE Block zeros() const { return {}; }
  FS_DEVICE Block row(const DenseInput& rows) const { return load(rows, at_row); }
  FS_DEVICE Block column(const DenseInput& rows) const { return load(rows, at_column); }
  FS_DEVICE Block edge(const DenseInput& rows) const { return load(rows, at_edge); }

  FS_DEVICE Block load(const DenseInput& rows, const int64_t (&index)[kBatch]) const {
    const heads::Head<T, kPack> of_head(rows, head, width);
    Pack<T, kPack> packs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) packs[i] = of_head.pack(index[i], feature);
    Block block;
#pragma unroll
    for (int i = 0; i < kBatch * kPack; ++i) block.value[i] = widen(packs[i / kPack][i % kPack]);
    return block;
  }

  // Finds the weights and the edge of the batch's entry i, which the pattern has.
  FS_DEVICE void locate(const GSpmm& problem, int i, int64_t entry, const FaultSink& faults) {
    const int64_t bound = problem.csr.num_entries;
    if (problem.entries.present()) entry = checked_index(problem.entries, entry, bound, faults);
    at_entry[i] = entry;
    at_edge[i] = problem.edges.present() && entry != kNoIndex
                     ? checked_index(problem.edges, entry, bound, faults)
                     : entry;
  }

  // Those of an entry with a bad index are NaN.
  FS_DEVICE Block terms(const GSpmm& problem) const {
    const TermFormula<Acc> formula = problem.formula<Acc>();
    const auto* weights = static_cast<const Acc*>(problem.weights);
    Block block = formula.unweighted(*this);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (weights == nullptr || at_entry[i] == kNoIndex) continue;
      const Acc weight = weights[at_entry[i] * problem.num_heads + head];
#pragma unroll
      for (int k = 0; k < kPack; ++k) block.value[i * kPack + k] *= weight;
    }
    formula.activate(*this, block);
#pragma unroll
    for (int i = 0; i < kBatch * kPack; ++i) {
      const int entry = i / kPack;
      if (at_row[entry] == kNoIndex || at_column[entry] == kNoIndex || at_edge[entry] == kNoIndex) {
        block.value[i] = NAN;
      }
    }
    return block;
  }

  int64_t head;
  int64_t feature;
  int64_t width;
  int64_t at_row[kBatch] = {kNoIndex, kNoIndex, kNoIndex, kNoIndex};
  int64_t at_column[kBatch] = {kNoIndex, kNoIndex, kNoIndex, kNoIndex};
  int64_t at_entry[kBatch] = {kNoIndex, kNoIndex, kNoIndex, kNoIndex};
  int64_t at_edge[kBatch] = {kNoIndex, kNoIndex, kNoIndex, kNoIndex};
};

template <class T, int kPack>
struct RowSumPass {
  struct State {
    FS_DEVICE void merge(const State& other) { sums.add(1, other.sums); }
    FS_DEVICE void poison() { sums.scale(NAN); }

    heads::Sums<T, kPack> sums;
  };

  FS_DEVICE void add(Team /*group*/, const Place& place, const heads::Batch& batch,
                     State& state) const {
    BatchReader<T, kPack> read{place.head, place.feature, problem.width};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      read.at_row[i] = place.row;
      read.at_column[i] = batch.col[i];
      if (batch.col[i] != kNoIndex) read.locate(problem, i, batch.first_entry + i, faults);
    }
    const auto block = read.terms(problem);
#pragma unroll
    for (int i = 0; i < kBatch * kPack; ++i) {
      if (batch.col[i / kPack] != kNoIndex) state.sums.element[i % kPack] += block.value[i];
    }
  }

  FS_DEVICE void store(const Place& place, const State& state) const {
    state.sums.store(problem.out, place.row * problem.num_heads + place.head, problem.width,
                     place.feature);
  }

  GSpmm problem;
  FaultSink faults;
};

template <class T, int kPack>
__global__ void __launch_bounds__(heads::kThreadsPerBlock, 3)
    per_entry_kernel(GSpmm problem, IndexArray rows, LaneOrder lanes, bool* has_gaps,
                     FaultSink faults) {
  using Acc = Accumulator<T>;
  const Csr& csr = problem.csr;
  const Place place = lanes.place_of(thread_index());
  BatchReader<T, kPack> read{place.head, place.feature, problem.width};
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    const int64_t entry = place.row * kBatch + i;
    if (entry >= csr.num_entries) continue;
    read.at_row[i] = in_range(rows[entry], csr.num_rows) ? rows[entry] : kNoIndex;
    read.at_column[i] = checked_index(csr.col, entry, csr.num_cols, faults);
    read.locate(problem, i, entry, faults);
    if (read.at_edge[i] == kNoIndex) *has_gaps = true;
  }

  Acc sums[kBatch] = {};
#pragma unroll 1
  for (; read.feature < problem.width; read.feature += int64_t{lanes.group.size()} * kPack) {
    const auto block = read.terms(problem);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      heads::Sums<T, kPack> pack;
#pragma unroll
      for (int k = 0; k < kPack; ++k) sums[i] += pack.element[k] = block.value[i * kPack + k];
      if (problem.target != Target::kEdges || read.at_edge[i] == kNoIndex) continue;
      pack.store(problem.out, read.at_edge[i] * problem.num_heads + place.head, problem.width,
                 read.feature);
    }
  }
  if (problem.target != Target::kWeights) return;

#pragma unroll 1
  for (int distance = 1; distance < lanes.group.size(); distance *= 2) {
#pragma unroll
    for (Acc& sum : sums) sum += exchange(sum, distance);
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (place.feature > 0 || read.at_entry[i] == kNoIndex) continue;
    static_cast<Acc*>(problem.out)[read.at_entry[i] * problem.num_heads + place.head] = sums[i];
  }
}

// A bad element of a permutation leaves an unknown result unwritten, so all of them become NaN.
// One block does it, as it has nothing to do in a sound call.
__global__ void poison_kernel(const bool* has_gaps, void* out, int64_t bytes) {
  if (!*has_gaps) return;
  for (int64_t i = threadIdx.x; i < bytes / 2; i += blockDim.x) {
    static_cast<uint16_t*>(out)[i] = UINT16_MAX;  // all ones are NaN in every floating type
  }
}

int widest_access_of(const GSpmm& problem) {
  const int64_t bytes = element_bytes(problem.dtype);
  int widest = widest_access(address_of(problem.out), problem.width * bytes);
  for (const EntryOperands& operands : {problem.factors, problem.argument}) {
    for (const DenseInput& rows : {operands.row, operands.column, operands.edge}) {
      widest = lesser(widest, widest_row_access(rows, problem.width, bytes));
    }
  }
  return widest;
}

template <class T, int kPack>
void launch_product(Context& context, const GSpmm& problem) {
  const Csr& csr = problem.csr;
  if (problem.target == Target::kRows) {
    return walk(context, RowSumPass<T, kPack>{problem, context.faults()}, csr,
                LaneOrder(problem.num_heads, problem.width, kPack));
  }
  const IndexOutput rows = context.scratch().allocate_indices(csr.num_entries, csr.num_rows);
  run(context, ExpandPointers{csr, rows});
  // One group goes through all of a head, which a weight needs.
  const LaneOrder lanes(problem.num_heads, lesser(problem.width, int64_t{kWarpSize} * kPack),
                        kPack);
  const bool is_permuted = problem.entries.present() || problem.edges.present();
  bool* has_gaps = is_permuted ? context.scratch().allocate<bool>(1) : nullptr;
  if (is_permuted) context.fill_bytes(has_gaps, 0, sizeof(bool));
  launch(context, per_entry_kernel<T, kPack>, lanes.threads(ceil_div(csr.num_entries, kBatch)),
         problem, rows.as_input("row"), lanes, has_gaps, context.faults());
  if (!is_permuted) return;
  const int64_t head_bytes = problem.target == Target::kEdges ? problem.width * int64_t{sizeof(T)}
                                                              : int64_t{sizeof(Accumulator<T>)};
  launch(context, poison_kernel, warps(1), has_gaps, problem.out,
         csr.num_entries * problem.num_heads * head_bytes);
}

}  // namespace

void run(Context& context, const GSpmm& problem) {
  visit_floating(problem.dtype, [&]<class T>() {
    if (widest_access_of(problem) >= kProductPack<T> * int{sizeof(T)}) {
      launch_product<T, kProductPack<T>>(context, problem);
    } else {
      launch_product<T, 1>(context, problem);
    }
  });
}

}  // namespace fastsparse::cuda
