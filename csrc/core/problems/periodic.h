// A search in periodic cells is an ordinary one: the queries are the atoms, wrapped into their
// cell, and the points are all images of atoms that may lie within the radius of that cell.
#pragma once

#include <cmath>

#include "core/problems/points.h"

namespace fastsparse {

struct Vector3 {
  double x = 0;
  double y = 0;
  double z = 0;

  static FS_INLINE Vector3 at(const double* from) { return {from[0], from[1], from[2]}; }

  FS_INLINE Vector3 operator+(Vector3 b) const { return {x + b.x, y + b.y, z + b.z}; }
  FS_INLINE Vector3 operator-(Vector3 b) const { return {x - b.x, y - b.y, z - b.z}; }
  FS_INLINE Vector3 operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
  FS_INLINE double dot(Vector3 b) const { return x * b.x + y * b.y + z * b.z; }
  FS_INLINE Vector3 cross(Vector3 b) const {
    return {y * b.z - z * b.y, z * b.x - x * b.z, x * b.y - y * b.x};
  }
};

// All zero along an axis that is not periodic.
struct LatticeAxis {
  Vector3 step;
  Vector3 dual;      // its dot product with a position counts steps
  double reach = 0;  // the radius, in steps
};

struct Lattice {
  LatticeAxis axes[3];
};

struct InvertCells {
  const double* cells = nullptr;      // (num_cells, 3, 3), with a lattice vector in each row
  const uint8_t* periodic = nullptr;  // (num_cells, 3) flags
  int64_t num_cells = 0;
  double radius = 0;
  const char* name = nullptr;
  Lattice* lattices = nullptr;

  FS_INLINE int64_t size() const { return num_cells; }

  // Through the Gram matrix, so that the vectors of the other axes may hold anything.
  template <class Faults>
  FS_INLINE void compute(int64_t cell, Faults& faults) const {
    constexpr double kLeastSquaredSine = 1e-12;
    const uint8_t* repeats = periodic + 3 * cell;
    Vector3 steps[3];
    FS_UNROLL
    for (int64_t a = 0; a < 3; ++a) {
      if (repeats[a] != 0) steps[a] = Vector3::at(cells + 9 * cell + 3 * a);
    }
    Vector3 gram[3];
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      gram[a] = repeats[a] != 0 ? Vector3{steps[a].dot(steps[0]), steps[a].dot(steps[1]),
                                          steps[a].dot(steps[2])}
                                : Vector3{a == 0 ? 1. : 0., a == 1 ? 1. : 0., a == 2 ? 1. : 0.};
    }
    const double determinant = gram[0].dot(gram[1].cross(gram[2]));
    lattices[cell] = {};
    if (!(determinant > kLeastSquaredSine * gram[0].x * gram[1].y * gram[2].z)) {
      const bool finite = is_finite(gram[0].x + gram[1].y + gram[2].z);
      faults.report(Fault{finite ? Fault::Kind::kSingular : Fault::Kind::kNotFinite, name, cell});
      return;
    }
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      if (repeats[a] == 0) continue;
      const Vector3 row = gram[(a + 1) % 3].cross(gram[(a + 2) % 3]) * (1 / determinant);
      const Vector3 dual = steps[0] * row.x + steps[1] * row.y + steps[2] * row.z;
      // The margin covers the rounding of the fractional coordinates.
      lattices[cell].axes[a] = {steps[a], dual, radius * sqrt(dual.dot(dual)) * 1.001 + 1e-6};
    }
  }
};

// An atom, moved by whole steps along each axis.
struct Image {
  int32_t atom;
  int32_t shift[3];
};

// The shifts that bring one atom within reach of its cell.
struct ImageBox {
  int32_t lowest[3];
  int32_t count[3];
  int32_t home[3];  // the shift into the cell itself
  int32_t cell;
};

// The positions of images are rounded, so a search sees a pair's two directions at slightly
// different distances. Pairs within this share of the radius are left to `is_inside`.
inline constexpr double kCutoffMargin = 0x1p-11;

// Whether `pos[j] - pos[i] + shift @ cell` is shorter than the radius. The reverse pair negates
// every term exactly, and so gets the same answer. Explicit fmas leave compilers nothing to fuse.
FS_INLINE bool is_inside(const ImageCutoff& cutoff, int64_t query, int64_t neighbor) {
  const Image& image = cutoff.images[neighbor];
  const ImageBox& box = cutoff.boxes[query];
  Vector3 offset;
  FS_UNROLL
  for (int a = 0; a < 3; ++a) {
    const Vector3 step = cutoff.lattices[box.cell].axes[a].step;
    const double shift = image.shift[a] - box.home[a];
    offset = {fma(shift, step.x, offset.x), fma(shift, step.y, offset.y),
              fma(shift, step.z, offset.z)};
  }
  const Vector3 v = Vector3::at(cutoff.atoms + int64_t{3} * image.atom) -
                    Vector3::at(cutoff.atoms + 3 * query) + offset;
  return sqrt(fma(v.z, v.z, fma(v.y, v.y, v.x * v.x))) < cutoff.radius;
}

struct CountImages {
  static constexpr double kMostSteps = 1 << 28;

  Points atoms;  // float64, and three wide
  const Lattice* lattices = nullptr;
  int64_t num_cells = 1;  // one for each example, or one for all
  ImageBox* boxes = nullptr;
  int64_t* counts = nullptr;  // no atom counts for more than 2^31

  FS_INLINE int64_t size() const { return atoms.count; }

  template <class Faults>
  FS_INLINE void compute(int64_t atom, Faults& faults) const {
    const int64_t cell = num_cells == 1 ? 0 : checked_index(atoms.batch, atom, num_cells, faults);
    ImageBox box{.cell = static_cast<int32_t>(greater<int64_t>(cell, 0))};
    double count = 1;
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      const LatticeAxis& axis = lattices[box.cell].axes[a];
      double steps = axis.dual.dot(Vector3::at(atoms.row<double>(atom)));
      if (!(fabs(steps) < kMostSteps)) {
        faults.report(Fault{Fault::Kind::kFarAway, atoms.name, atom});
        steps = 0;
      }
      const double reach = lesser(kMostSteps, axis.reach);
      const double lowest = ceil(-reach - steps);
      const double highest = reach > 0 ? floor(1 + reach - steps) : 0;
      box.lowest[a] = static_cast<int32_t>(lowest);
      box.count[a] = static_cast<int32_t>(highest - lowest + 1);
      box.home[a] = static_cast<int32_t>(-floor(steps));
      count *= box.count[a];
    }
    boxes[atom] = box;
    counts[atom] = static_cast<int64_t>(lesser(count, 0x1p31));
  }
};

// Images are listed by atom and then by shift, so their indices order the pairs in that way.
struct ListImages {
  CountImages counted;
  const int64_t* first_image = nullptr;  // the running sum of the counts
  Image* images = nullptr;
  Vector3* positions = nullptr;
  IndexOutput batch;           // of the images; wanted if the atoms have one
  int32_t* own = nullptr;      // for each atom, its image inside the cell
  Vector3* wrapped = nullptr;  // the position of that image

  FS_INLINE int64_t size() const { return counted.atoms.count; }

  template <class Faults>
  FS_INLINE void compute(int64_t atom, Faults& /*faults*/) const {
    const ImageBox box = counted.boxes[atom];
    const LatticeAxis* axes = counted.lattices[box.cell].axes;
    const Vector3 position = Vector3::at(counted.atoms.row<double>(atom));
    int64_t image = first_image[atom];
    for (int32_t a = box.lowest[0]; a < box.lowest[0] + box.count[0]; ++a) {
      for (int32_t b = box.lowest[1]; b < box.lowest[1] + box.count[1]; ++b) {
        for (int32_t c = box.lowest[2]; c < box.lowest[2] + box.count[2]; ++c, ++image) {
          images[image] = {static_cast<int32_t>(atom), {a, b, c}};
          positions[image] = position + (axes[0].step * a + axes[1].step * b + axes[2].step * c);
          if (batch.wanted()) batch.set(image, counted.atoms.batch[atom]);
          if (a == box.home[0] && b == box.home[1] && c == box.home[2]) {
            own[atom] = static_cast<int32_t>(image);
            wrapped[atom] = positions[image];
          }
        }
      }
    }
  }
};

// Replaces each neighbour, which is an image, by its atom and its shift as the query sees it.
struct ResolveImages {
  Pairs pairs;
  int64_t count = 0;
  const Image* images = nullptr;
  const ImageBox* boxes = nullptr;
  int32_t* shifts = nullptr;  // (count, 3)

  FS_INLINE int64_t size() const { return count; }

  template <class Faults>
  FS_INLINE void compute(int64_t pair, Faults& /*faults*/) const {
    const Image image = images[pairs.neighbor[pair]];
    const int32_t* home = boxes[pairs.query[pair]].home;
    pairs.neighbor[pair] = image.atom;
    FS_UNROLL
    for (int a = 0; a < 3; ++a) shifts[3 * pair + a] = image.shift[a] - home[a];
  }
};

}  // namespace fastsparse
