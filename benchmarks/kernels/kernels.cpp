// The raw CPU kernels on one thread, without torch, and into outputs that are already mapped.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>
#include <vector>

#include "plain_cpu.h"

namespace fastsparse {
namespace {

// A square matrix of random entries. The arguments are the size, the mean degree and the width.
class Workload {
 public:
  explicit Workload(const benchmark::State& state)
      : size(state.range(0)), num_entries(size * state.range(1)), width(state.range(2)) {
    std::mt19937_64 random(size);
    const IndexOutput rowptr = indices(size + 1);
    const IndexOutput col = indices(num_entries);
    std::vector<int64_t> cuts(size - 1);
    for (int64_t& cut : cuts) cut = static_cast<int64_t>(random() % num_entries);
    cuts.insert(cuts.end(), {0, num_entries});
    std::ranges::sort(cuts);
    for (int64_t row = 0; row <= size; ++row) rowptr.set(row, cuts[row]);
    for (int64_t entry = 0; entry < num_entries; ++entry) {
      col.set(entry, static_cast<int64_t>(random() % size));
    }
    csr = {rowptr.as_input("rowptr"), col.as_input("col"), size, size, num_entries};
  }

  IndexOutput indices(int64_t count) { return {memory_.allocate<int64_t>(count), count, true}; }

  void* ones(DType dtype, int64_t count) {
    return visit_floating(dtype, [&]<class T>() -> void* {
      T* data = memory_.allocate<T>(count);
      std::fill_n(data, count, narrow<T>(1));
      return data;
    });
  }

  ReduceOutput output(Reduction reduction, DType dtype) {
    return {
        reduction, {ones(dtype, size * width), 0, width}, indices(size * width).data, num_entries};
  }

  void measure(benchmark::State& state, const Problem& problem) const {
    for ([[maybe_unused]] const auto iteration : state) {
      test::HeapScratch scratch(false);
      test::run_on_cpu(problem, 1, scratch);
    }
    state.SetItemsProcessed(state.iterations() * num_entries);
  }

  int64_t size;
  int64_t num_entries;
  int64_t width;
  Csr csr;

 private:
  test::HeapScratch memory_{true};
};

void spmm(benchmark::State& state, Reduction reduction, DType dtype) {
  Workload w(state);
  w.measure(state, GatherReduce{.dtype = dtype,
                                .csr = w.csr,
                                .weights = {w.ones(dtype, w.num_entries)},
                                .x = {w.ones(dtype, w.size * w.width), 0, w.width},
                                .width = w.width,
                                .output = w.output(reduction, dtype)});
}

void sddmm(benchmark::State& state) {
  constexpr DType kType = DType::kFloat32;
  Workload w(state);
  const DenseInput a{w.ones(kType, w.size * w.width), 0, w.width};
  const DenseInput b{w.ones(kType, w.size * w.width), 0, w.width};
  w.measure(state, Sddmm{kType, w.csr, a, b, 1, w.width, true, w.ones(kType, w.num_entries)});
}

void scatter(benchmark::State& state, Reduction reduction) {
  constexpr DType kType = DType::kFloat32;
  Workload w(state);
  const DenseInput x{w.ones(kType, w.num_entries * w.width), 0, w.width};
  w.measure(state, Scatter{kType, w.csr.col, w.size, x, 1, w.width, w.output(reduction, kType)});
}

void csr2csc(benchmark::State& state) {
  Workload w(state);
  w.measure(state, Transpose{w.csr, w.indices(w.size + 1), w.indices(w.num_entries),
                             w.indices(w.num_entries)});
}

// Sums x_j W over each row. The gradient sums g_i W by column and the outer products of x_j and
// g_i.
void linear_on_edges(benchmark::State& state, bool is_gradient) {
  using Kind = ProgramResult::Kind;
  constexpr DType kType = DType::kFloat32;
  Workload w(state);
  const auto width = static_cast<int32_t>(w.width);
  const auto matrix = [&](int64_t num_rows) { return w.ones(kType, num_rows * width); };
  const ProgramOperand operands[] = {{matrix(w.size), kType, w.size, width},
                                     {matrix(w.size), kType, w.size, width},
                                     {matrix(width), kType, width, 1, width}};
  const Instruction code[] = {{Opcode::kLoad, width, {}, {0, 0}},
                              {Opcode::kLoad, width, {}, {1, kByRow}},
                              {Opcode::kProduct, width, {is_gradient ? 1 : 0}, {2, width, width}}};
  const ProgramResult results[] = {
      {2, Kind::kSum, is_gradient ? 0 : kByRow, kType, matrix(w.size), 0, w.size},
      {0, Kind::kOuter, kWhole, kType, matrix(width), 1, width}};
  const int num_products = is_gradient ? 2 : 1;
  w.measure(state, MessageProgram{kType, w.csr, code, operands, &w.csr.col, results, 3, 3, 1,
                                  num_products});
  state.counters["FLOP"] = {static_cast<double>(w.num_entries * width * width * 2 * num_products),
                            benchmark::Counter::kIsIterationInvariantRate};
}

// Sizes whose x fits in L2 and in no cache, each with short and with long rows.
template <int64_t... kWidths, class Benchmark>
void shapes(Benchmark* benchmark) {
  benchmark->ArgNames({"size", "degree", "K"})
      ->ArgsProduct({{2000, 200000}, {4, 32}, {kWidths...}})
      ->Unit(benchmark::kMicrosecond);
}

const auto kProducts = [](auto* benchmark) { shapes<7, 16, 47, 64, 100, 256>(benchmark); };
const auto kScatters = [](auto* benchmark) { shapes<1, 8, 64>(benchmark); };
const auto kNetworks = [](auto* benchmark) { shapes<64, 128>(benchmark); };

BENCHMARK_CAPTURE(spmm, sum, Reduction::kSum, DType::kFloat32)->Apply(kProducts);
BENCHMARK_CAPTURE(spmm, sum_bfloat16, Reduction::kSum, DType::kBFloat16)->Apply(kProducts);
BENCHMARK_CAPTURE(spmm, max, Reduction::kMax, DType::kFloat32)->Apply(kProducts);
BENCHMARK(sddmm)->Apply(kProducts);
BENCHMARK_CAPTURE(scatter, sum, Reduction::kSum)->Apply(kScatters);
BENCHMARK_CAPTURE(scatter, max, Reduction::kMax)->Apply(kScatters);
BENCHMARK_CAPTURE(linear_on_edges, forward, false)->Apply(kNetworks);
BENCHMARK_CAPTURE(linear_on_edges, gradient, true)->Apply(kNetworks);
BENCHMARK(csr2csc)->Apply([](auto* benchmark) { shapes<1>(benchmark); });

}  // namespace
}  // namespace fastsparse
