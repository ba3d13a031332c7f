// Neighbour search, in open space and in periodic cells.
#include <cmath>
#include <tuple>

#include "ops/points.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

void require_radius(const Call& call, double radius) {
  call.require(radius >= 0, "r is ", std::to_string(radius), ", but it must be at least 0");
}

// Returns the pointers to each query's pairs.
Tensor search(Call& call, NeighborSearch problem, PairTensor& result) {
  call.require(problem.most >= 0, "the number of neighbours is ", problem.most,
               ", but it cannot be negative");
  Tensor pointers = call.empty({problem.queries.count + 1}, ScalarType::Long);
  problem.most = lesser(problem.most, problem.points.count);
  problem.first_pair = static_cast<int64_t*>(pointers.mutable_data_ptr());
  problem.result = &result;
  call.run(problem);
  return pointers;
}

void require_same_space(const Call& call, const Tensor& x, const Tensor& y) {
  call.require_same_dtype(y, "y", x, "x");
  call.require(x.size(1) == y.size(1), "x has shape ", shape_of(x), " and y ", shape_of(y),
               ", but their points must be equally wide");
}

// Whether one side of a search confines the other to example 0.
bool lacks_batch(const Tensor& points, const OptionalTensor& batch) {
  return !batch && points.numel() > 0;
}

std::tuple<Tensor, Tensor> neighbors(const Tensor& x, const OptionalTensor& y,
                                     const OptionalTensor& batch_x, const OptionalTensor& batch_y,
                                     int64_t most, std::optional<double> radius, bool skips_own,
                                     bool by_index, bool queries_first) {
  Call call(radius ? "radius" : "knn", x, "x");
  require_radius(call, radius.value_or(0));
  const bool has_sides = y || batch_y;
  const Tensor& other = y ? *y : x;
  const Points points = checked_points(call, x, "x", batch_x, has_sides ? "batch_x" : "batch",
                                       has_sides && lacks_batch(other, batch_y));
  const Points queries =
      has_sides ? checked_points(call, other, "y", batch_y, "batch_y", lacks_batch(x, batch_x))
                : points;
  if (y) require_same_space(call, x, *y);
  PairTensor result(call, queries_first);
  Tensor pointers = search(call,
                           {.points = points,
                            .queries = queries,
                            .most = most,
                            .radius = radius.value_or(INFINITY),
                            .skips_own = skips_own,
                            .by_index = by_index},
                           result);
  return {result.tensor(), pointers};
}

Tensor nearest(const Tensor& x, const Tensor& y, const OptionalTensor& batch_x,
               const OptionalTensor& batch_y) {
  Call call("nearest", x, "x");
  const Points queries = checked_points(call, x, "x", batch_x, "batch_x", lacks_batch(y, batch_y));
  const Points points = checked_points(call, y, "y", batch_y, "batch_y", lacks_batch(x, batch_x));
  require_same_space(call, x, y);
  PairTensor result(call, false);
  search(call, {.points = points, .queries = queries, .most = 1, .radius = INFINITY}, result);
  call.require(result.count() == queries.count, queries.count - result.count(),
               " rows of x lie in an example for which y has no point");
  return result.tensor();
}

const Lattice* lattices_of(Call& call, const Tensor& cell, const Tensor& pbc, double radius) {
  const int64_t num_cells = cell.dim() > 0 ? cell.size(0) : 0;
  call.require(cell.scalar_type() == ScalarType::Double && shape_of(cell) == Shape{num_cells, 3, 3},
               "cell must be float64, of shape (cells, 3, 3)");
  call.require(pbc.scalar_type() == ScalarType::Bool && shape_of(pbc) == Shape{num_cells, 3},
               "pbc must be bool, of shape (cells, 3)");
  const InvertCells problem{static_cast<const double*>(call.contiguous(cell, "cell")),
                            static_cast<const uint8_t*>(call.contiguous(pbc, "pbc")),
                            num_cells,
                            radius,
                            "cell",
                            call.allocate<Lattice>(num_cells)};
  call.run(problem);
  return problem.lattices;
}

std::tuple<Tensor, Tensor, Tensor> periodic_neighbors(const Tensor& pos, const Tensor& cell,
                                                      const Tensor& pbc,
                                                      const OptionalTensor& batch, int64_t most,
                                                      double radius, bool skips_own,
                                                      bool queries_first) {
  Call call("periodic_radius_graph", pos, "pos");
  require_radius(call, radius);
  call.require(is_finite(radius), "r must be finite");
  Points atoms = checked_points(call, pos, "pos", batch, "batch");
  call.require(atoms.is_double && atoms.width == 3, "pos must be float64, with three columns");
  const Lattice* lattices = lattices_of(call, cell, pbc, radius);
  const int64_t num_cells = cell.size(0);
  call.require(atoms.count == 0 || num_cells == 1 || (batch && num_cells > 0), "there are ",
               num_cells, " cells, but there must be one, or one for each example of a batch");

  auto* first_image = call.allocate<int64_t>(atoms.count + 1);
  const CountImages counted{
      atoms, lattices, num_cells, radius, most, call.allocate<ImageBox>(atoms.count), first_image};
  call.run(counted);
  call.run(PrefixSum{first_image, atoms.count});
  const int64_t num_images = call.read(first_image + atoms.count);
  call.require(num_images < CountImages::kMostImages,
               "the atoms have 2^30 or more images within r of their cells;",
               " check the units of r and of the cell");
  const ListImages listed{counted,
                          first_image,
                          call.allocate<Image>(num_images),
                          call.allocate<Vector3>(num_images),
                          batch ? call.allocate_indices(num_images, INT64_MAX) : IndexOutput{},
                          call.allocate<int32_t>(atoms.count),
                          call.allocate<Vector3>(atoms.count)};
  call.run(listed);

  const Points images{listed.positions,
                      num_images,
                      3,
                      true,
                      "pos",
                      batch ? listed.batch.as_input("batch") : IndexArray{}};
  atoms.data = listed.wrapped;
  PairTensor result(call, queries_first);
  const double inner = radius * (1 - kCutoffMargin);
  Tensor pointers = search(call,
                           {.points = images,
                            .queries = atoms,
                            .most = most,
                            .radius = radius * (1 + kCutoffMargin),
                            .skips_own = skips_own,
                            .own = listed.own,
                            .by_index = true,
                            .cutoff = {inner * inner, radius, counted.atoms.row<double>(0),
                                       lattices, counted.boxes, listed.images}},
                           result);
  Tensor shifts = call.empty({result.count(), 3}, ScalarType::Int);
  call.run(ResolveImages{result.pairs(), result.count(), listed.images, counted.boxes,
                         static_cast<int32_t*>(shifts.mutable_data_ptr())});
  return {result.tensor(), pointers, shifts};
}

const Operators kOperators{
    define<&neighbors>("_neighbors",
                       "(Tensor x, Tensor? y, Tensor? batch_x, Tensor? batch_y, SymInt most, "
                       "float? radius, bool skips_own, bool by_index, bool queries_first) -> "
                       "(Tensor, Tensor)"),
    define<&nearest>("_nearest",
                     "(Tensor x, Tensor y, Tensor? batch_x, Tensor? batch_y) -> Tensor"),
    define<&periodic_neighbors>(
        "_periodic_neighbors",
        "(Tensor pos, Tensor cell, Tensor pbc, Tensor? batch, SymInt most, float radius, "
        "bool skips_own, bool queries_first) -> (Tensor, Tensor, Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
