// The operators that choose some points or entries, or put them into clusters.
#include "ops/points.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

int64_t* numbers_of(const Tensor& tensor) {
  return static_cast<int64_t*>(tensor.mutable_data_ptr());
}

Tensor farthest_points(const Tensor& src, const OptionalTensor& batch, const Tensor& pointers,
                       int64_t num_samples, const OptionalTensor& seed) {
  Call call("fps", src, "src");
  const Points points = checked_points(call, src, "src", batch, "batch");
  call.require(points.count > 0 || num_samples == 0, "there is no point to sample");
  const Csr samples = call.segments(pointers, "the samples' pointers", num_samples, true);
  Tensor out = call.empty({num_samples}, ScalarType::Long);
  call.run(FarthestPoints{points, samples, seed ? call.seed(*seed) : nullptr, numbers_of(out)});
  return out;
}

Tensor grid_cells(const Tensor& pos, const Tensor& size, const Tensor& start, const Tensor& end) {
  Call call("grid_cluster", pos, "pos");
  const Points points = checked_points(call, pos, "pos", std::nullopt, "batch");
  const auto per_axis = [&](const Tensor& tensor, const char* name) {
    call.require_same_dtype(tensor, name, pos, "pos");
    call.require(tensor.numel() == points.width, name, " has ", tensor.numel(),
                 " elements, but a point has ", points.width, " coordinates");
    return call.contiguous(tensor, name);
  };
  Tensor cells = call.empty({points.count}, ScalarType::Long);
  call.run(GridCells{points, per_axis(size, "size"), per_axis(start, "start"), per_axis(end, "end"),
                     "size", numbers_of(cells)});
  return cells;
}

Tensor matching(const Tensor& rowptr, const Tensor& col, const OptionalTensor& weight,
                const Tensor& seed) {
  Call call("graclus_cluster", col, "col");
  Matching problem{.csr = call.csr(rowptr, col, 0), .seed = call.seed(seed)};
  const int64_t num_nodes = problem.csr.num_cols = problem.csr.num_rows;
  call.require(!needs_64_bits(num_nodes), "there are ", num_nodes,
               " nodes, but the limit is 2^31 - 1");
  if (weight) {
    call.require(weight->scalar_type() == ScalarType::Double && weight->numel() == col.numel(),
                 "weight must hold one float64 for each edge");
    problem.weights = static_cast<const double*>(call.contiguous(*weight, "weight"));
  }
  // A node that is taken before its turn never reads its row.
  call.run(InspectPattern{problem.csr, {}, call.allocate<int64_t>(1)});
  Tensor cluster = call.empty({num_nodes}, ScalarType::Long);
  problem.cluster = numbers_of(cluster);
  call.run(problem);
  return cluster;
}

Tensor sample_entries(const Tensor& rowptr, const Tensor& start, const Tensor& pointers,
                      int64_t num_samples, const Tensor& seed) {
  Call call("neighbor_sampler", rowptr, "rowptr");
  const Csr rows = call.segments(rowptr, "rowptr", int64_t{1} << 58, false);
  const IndexArray starts = call.indices(start, "start");
  const Csr samples = call.segments(pointers, "the samples' pointers", num_samples, true);
  call.require(samples.num_rows == starts.size, "the samples' pointers do not match start");
  Tensor out = call.empty({num_samples}, ScalarType::Long);
  call.run(SampleEntries{rows, starts, samples, call.seed(seed), numbers_of(out)});
  return out;
}

const Operators kOperators{
    define<&farthest_points>("_farthest_points",
                             "(Tensor src, Tensor? batch, Tensor pointers, SymInt num_samples, "
                             "Tensor? seed) -> Tensor"),
    define<&grid_cells>("_grid_cells",
                        "(Tensor pos, Tensor size, Tensor start, Tensor end) -> Tensor"),
    define<&matching>("_matching",
                      "(Tensor rowptr, Tensor col, Tensor? weight, Tensor seed) -> Tensor"),
    define<&sample_entries>("_sample_entries",
                            "(Tensor rowptr, Tensor start, Tensor pointers, SymInt num_samples, "
                            "Tensor seed) -> Tensor")};

}  // namespace
}  // namespace fastsparse::ops
