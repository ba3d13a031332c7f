// A search in periodic cells is an ordinary one: the queries are the atoms, wrapped into their
// cell, and the points are all images of atoms that may lie within the radius of that cell.
//
// A sheared cell is thin and has many such images, so the search takes a reduced cell of the same
// lattice. Shifts always count the caller's vectors.
#pragma once

#include <cmath>

#include "core/problems/points.h"

namespace fastsparse {

struct Vector3 {
  double x = 0;
  double y = 0;
  double z = 0;

  static FS_INLINE Vector3 at(const double* from) { return {from[0], from[1], from[2]}; }
  static FS_INLINE Vector3 of(int64_t x, int64_t y, int64_t z) {
    return {static_cast<double>(x), static_cast<double>(y), static_cast<double>(z)};
  }

  FS_INLINE Vector3 operator+(Vector3 b) const { return {x + b.x, y + b.y, z + b.z}; }
  FS_INLINE Vector3 operator-(Vector3 b) const { return {x - b.x, y - b.y, z - b.z}; }
  FS_INLINE Vector3 operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
  FS_INLINE double dot(Vector3 b) const { return x * b.x + y * b.y + z * b.z; }
  FS_INLINE Vector3 cross(Vector3 b) const {
    return {y * b.z - z * b.y, z * b.x - x * b.z, x * b.y - y * b.x};
  }
};

// A vector of a lattice, and how many of each of the caller's vectors add up to it.
struct LatticeVector {
  Vector3 step;
  Vector3 shift;
};

// An axis of the reduced cell. All zero if it is not periodic.
struct LatticeAxis {
  Vector3 shift;     // of one step
  Vector3 dual;      // its dot product with a position counts steps
  double reach = 0;  // the radius, in steps
};

struct Lattice {
  Vector3 given[3];  // the caller's vectors, or zero where they do not repeat
  LatticeAxis axes[3];

  FS_INLINE Vector3 shift_of(Vector3 steps) const {
    return axes[0].shift * steps.x + axes[1].shift * steps.y + axes[2].shift * steps.z;
  }
  FS_INLINE Vector3 offset_of(Vector3 shift) const {
    return given[0] * shift.x + given[1] * shift.y + given[2] * shift.z;
  }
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
    Lattice& lattice = lattices[cell];
    lattice = {};
    LatticeVector basis[3];
    FS_UNROLL
    for (int64_t a = 0; a < 3; ++a) {
      if (repeats[a] != 0) basis[a] = {Vector3::at(cells + 9 * cell + 3 * a), unit(a)};
      lattice.given[a] = basis[a].step;
    }
    Vector3 gram[3];
    if (!(fill_gram(basis, repeats, gram) >
          kLeastSquaredSine * gram[0].x * gram[1].y * gram[2].z)) {
      const bool finite = is_finite(gram[0].x + gram[1].y + gram[2].z);
      faults.report(Fault{finite ? Fault::Kind::kSingular : Fault::Kind::kNotFinite, name, cell});
      return;
    }
    for (bool has_changed = true; has_changed;) {
      has_changed = shorten(basis[0], basis[1], basis[2]) ||
                    shorten(basis[1], basis[2], basis[0]) || shorten(basis[2], basis[0], basis[1]);
    }
    const double determinant = fill_gram(basis, repeats, gram);
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      if (repeats[a] == 0) continue;
      const Vector3 row = gram[(a + 1) % 3].cross(gram[(a + 2) % 3]) * (1 / determinant);
      const Vector3 dual = basis[0].step * row.x + basis[1].step * row.y + basis[2].step * row.z;
      // The margin covers the rounding of the fractional coordinates.
      lattice.axes[a] = {basis[a].shift, dual, radius * sqrt(dual.dot(dual)) * 1.001 + 1e-6};
    }
  }

 private:
  static FS_INLINE Vector3 unit(int64_t a) {
    return {a == 0 ? 1. : 0., a == 1 ? 1. : 0., a == 2 ? 1. : 0.};
  }

  // Returns the determinant.
  static FS_INLINE double fill_gram(const LatticeVector* basis, const uint8_t* repeats,
                                    Vector3* gram) {
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      const Vector3 step = basis[a].step;
      gram[a] = repeats[a] != 0 ? Vector3{step.dot(basis[0].step), step.dot(basis[1].step),
                                          step.dot(basis[2].step)}
                                : unit(a);
    }
    return gram[0].dot(gram[1].cross(gram[2]));
  }

  // One step of a greedy reduction: takes from `v` its rounded projection on the plane of `a` and
  // `b`, or on either. A zero vector gives NaN, which `subtract` declines.
  static FS_INLINE bool shorten(LatticeVector& v, const LatticeVector& a, const LatticeVector& b) {
    const double aa = a.step.dot(a.step);
    const double ab = a.step.dot(b.step);
    const double bb = b.step.dot(b.step);
    const double va = v.step.dot(a.step);
    const double vb = v.step.dot(b.step);
    const double area = aa * bb - ab * ab;
    return subtract(v, a, (va * bb - vb * ab) / area, b, (vb * aa - va * ab) / area) ||
           subtract(v, a, va / aa, b, 0) || subtract(v, a, 0, b, vb / bb);
  }

  // Only for a clear gain, so that the reduction ends and leaves the usual cells as they are.
  static FS_INLINE bool subtract(LatticeVector& v, const LatticeVector& a, double of_a,
                                 const LatticeVector& b, double of_b) {
    constexpr double kLongestShift = 1 << 22;
    const double m = floor(of_a + 0.5);
    const double n = floor(of_b + 0.5);
    const Vector3 step = v.step - a.step * m - b.step * n;
    const Vector3 shift = v.shift - a.shift * m - b.shift * n;
    const bool gains = step.dot(step) < 0.9 * v.step.dot(v.step) &&
                       shift.dot(shift) < kLongestShift * kLongestShift;
    if (gains) v = {step, shift};
    return gains;
  }
};

// An atom, moved by a whole number of each of the caller's vectors.
struct Image {
  int32_t atom;
  int32_t shift[3];

  // Among the images of one atom.
  FS_INLINE bool precedes(const Image& other) const {
    if (shift[0] != other.shift[0]) return shift[0] < other.shift[0];
    return shift[1] != other.shift[1] ? shift[1] < other.shift[1] : shift[2] < other.shift[2];
  }
};

// The steps along the reduced axes that bring one atom within reach of its cell.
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
    const Vector3 step = cutoff.lattices[box.cell].given[a];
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
  static constexpr int64_t kMostImages = 1 << 30;

  Points atoms;  // float64, and three wide
  const Lattice* lattices = nullptr;
  int64_t num_cells = 1;  // one for each example, or one for all
  // Those of the search to come, by which the CPU refuses a result that cannot fit.
  double radius = 0;
  int64_t most = 0;
  ImageBox* boxes = nullptr;
  int64_t* counts = nullptr;  // no atom counts for more than kMostImages

  FS_INLINE int64_t size() const { return atoms.count; }

  template <class Faults>
  FS_INLINE void compute(int64_t atom, Faults& faults) const {
    const int64_t cell = num_cells == 1 ? 0 : checked_index(atoms.batch, atom, num_cells, faults);
    ImageBox box{.cell = static_cast<int32_t>(greater<int64_t>(cell, 0))};
    double count = 1;
    bool is_far = false;
    Vector3 home;
    double extent = 0;  // bounds the shifts from one image to another
    FS_UNROLL
    for (int a = 0; a < 3; ++a) {
      const LatticeAxis& axis = lattices[box.cell].axes[a];
      double steps = axis.dual.dot(Vector3::at(atoms.row<double>(atom)));
      if (!(fabs(steps) < kMostSteps)) {
        is_far = true;
        steps = 0;
      }
      const double reach = lesser(kMostSteps, axis.reach);
      const double lowest = ceil(-reach - steps);
      const double highest = reach > 0 ? floor(1 + reach - steps) : 0;
      box.lowest[a] = static_cast<int32_t>(lowest);
      box.count[a] = static_cast<int32_t>(highest - lowest + 1);
      home = home - axis.shift * floor(steps);
      extent += largest_of(axis.shift) * (highest - lowest);
      count *= box.count[a];
    }
    count = lesser<double>(count, kMostImages);
    if (is_far || largest_of(home) + (count < kMostImages ? extent : 0) >= 4 * kMostSteps) {
      faults.report(Fault{Fault::Kind::kFarAway, atoms.name, atom});
      box = {.count = {1, 1, 1}, .cell = box.cell};
      home = {};
      count = 1;
    }
    box.home[0] = static_cast<int32_t>(home.x);
    box.home[1] = static_cast<int32_t>(home.y);
    box.home[2] = static_cast<int32_t>(home.z);
    boxes[atom] = box;
    counts[atom] = static_cast<int64_t>(count);
  }

 private:
  static FS_INLINE double largest_of(Vector3 v) {
    return greater(fabs(v.x), greater(fabs(v.y), fabs(v.z)));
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
    const Lattice& lattice = counted.lattices[box.cell];
    const int64_t first = first_image[atom];
    int64_t end = first;
    bool ascends = true;
    for (int32_t a = box.lowest[0]; a < box.lowest[0] + box.count[0]; ++a) {
      for (int32_t b = box.lowest[1]; b < box.lowest[1] + box.count[1]; ++b) {
        for (int32_t c = box.lowest[2]; c < box.lowest[2] + box.count[2]; ++c, ++end) {
          const Vector3 shift = lattice.shift_of(Vector3::of(a, b, c));
          images[end] = {static_cast<int32_t>(atom),
                         {static_cast<int32_t>(shift.x), static_cast<int32_t>(shift.y),
                          static_cast<int32_t>(shift.z)}};
          ascends = ascends && (end == first || images[end - 1].precedes(images[end]));
        }
      }
    }
    if (!ascends) shell_sort(images + first, end - first);

    const Vector3 position = Vector3::at(counted.atoms.row<double>(atom));
    for (int64_t image = first; image < end; ++image) {
      const int32_t* shift = images[image].shift;
      positions[image] = position + lattice.offset_of(Vector3::of(shift[0], shift[1], shift[2]));
      if (batch.wanted()) batch.set(image, counted.atoms.batch[atom]);
      if (shift[0] == box.home[0] && shift[1] == box.home[1] && shift[2] == box.home[2]) {
        own[atom] = static_cast<int32_t>(image);
        wrapped[atom] = positions[image];
      }
    }
  }

 private:
  static FS_INLINE void shell_sort(Image* list, int64_t count) {
    for (int64_t gap = count; gap > 1;) {
      gap = gap < 5 ? 1 : (5 * gap - 1) / 11;
      for (int64_t i = gap; i < count; ++i) {
        const Image moved = list[i];
        int64_t hole = i;
        for (; hole >= gap && moved.precedes(list[hole - gap]); hole -= gap) {
          list[hole] = list[hole - gap];
        }
        list[hole] = moved;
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
