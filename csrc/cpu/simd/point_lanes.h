// Distances from one query to the lanes of a PointTree; see core/point_rules.h.
#pragma once

#include "cpu/points/inner_loops.h"
#include "cpu/simd/masks.h"

namespace fastsparse::cpu::FS_ISA {

// kWidth is that of the points, or 0 if it is known only at run time. A group of boxes fills 32
// bytes, so wider registers go unused.
template <class Real, int kWidth = 0>
struct PointLanes {
  static constexpr int kCount = lesser(kRegisterBytes, 32) / sizeof(Real);
  using Reals = Pack<Real, kCount>;
  using Values = typename Reals::Values;
  using Integers = typename Reals::Integers;

  template <class Lanes, class Element>
  FS_INLINE static Lanes load(const Element* from) {
    Lanes lanes;
    __builtin_memcpy(&lanes, from, sizeof(lanes));
    return lanes;
  }

  FS_INLINE static Integers indices(const int32_t* from) {
    return __builtin_convertvector(load<Vector<int32_t, kCount>>(from), Integers);
  }

  FS_INLINE static int64_t width(const PointTree<Real>& tree) {
    return kWidth > 0 ? kWidth : tree.width;
  }

  FS_INLINE static Values to_points(const PointTree<Real>& tree, int64_t leaf, int lane,
                                    const Real* query) {
    const Real* coordinates = tree.coordinates + leaf * width(tree) * kLeafPoints + lane;
    const int64_t num_axes = width(tree);
    Values sum{};
#pragma GCC unroll 3
    for (int64_t axis = 0; axis < num_axes; ++axis) {
      sum = plus_square(sum, Reals::load(coordinates + axis * kLeafPoints) - query[axis]);
    }
    return sum;
  }

  FS_INLINE static Values to_boxes(const PointTree<Real>& tree, int64_t group, int lane,
                                   const Real* query) {
    const Real* bounds = tree.boxes + group * width(tree) * 2 * kFan + lane;
    const int64_t num_axes = width(tree);
    Values sum{};
#pragma GCC unroll 3
    for (int64_t axis = 0; axis < num_axes; ++axis) {
      const Values own = Reals::all(query[axis]);
      const Values lower = Reals::load(bounds + axis * 2 * kFan);
      const Values upper = Reals::load(bounds + axis * 2 * kFan + kFan);
      sum = plus_square(sum, lanewise_max(lower, lanewise_min(upper, own)) - own);
    }
    return sum;
  }

  // Candidate's `<` for each lane: where the index is lower, an equal distance will do.
  FS_INLINE static Integers precede(Integers bits, Integers indices, Integers other_bits,
                                    Integers other_indices) {
    return bits < other_bits - (indices < other_indices);
  }
};

// Points in space get loops of their own.
template <class Visitor>
FS_INLINE decltype(auto) visit_point_width(int64_t width, const Visitor& visitor) {
  return width == 3 ? visitor.template operator()<3>() : visitor.template operator()<0>();
}

}  // namespace fastsparse::cpu::FS_ISA
