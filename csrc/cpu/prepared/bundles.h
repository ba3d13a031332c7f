// Finds segments with nearly the same columns, which can share each load of a row of x.
#pragma once

#include <vector>

#include "core/views.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// Their offsets count from the start of these arrays.
struct Bundles {
  std::vector<Bundle> bundles;
  std::vector<uint32_t> columns;
  std::vector<uint16_t> masks;
};

// Moves the segments of the bundles to the front, in their order. Columns must not descend.
Bundles gather_into_bundles(const Csr& csr, std::span<Segment> segments);

}  // namespace fastsparse::cpu::prepared
