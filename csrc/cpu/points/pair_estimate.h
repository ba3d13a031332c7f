// Refuses a search within a radius before it starts, if a sample of its pairs shows that the result
// cannot fit in memory. One that is within a quarter of fitting is left to try.
#pragma once

#include "core/problems/periodic.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

// In the result, and in the lists that precede it.
inline constexpr int64_t kBytesPerPair = 2 * sizeof(int64_t) + sizeof(int32_t);

// A squared distance for estimates. Its last bits may differ from those of a search.
template <class Real>
Real rough_distance(const Real* a, const Real* b, int64_t width) {
  Real sum = 0;
  for (int64_t axis = 0; axis < width; ++axis) sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
  return sum;
}

// `most_pairs` bounds the result.
void require_room_for_pairs(const Context& context, const NeighborSearch& problem,
                            int64_t most_pairs);

// For images that have been counted, and before they are listed.
void require_room_for_pairs(const Context& context, const CountImages& problem);

}  // namespace fastsparse::cpu
