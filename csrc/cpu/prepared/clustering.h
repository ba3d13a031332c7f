#pragma once

#include <vector>

#include "core/views.h"
#include "cpu/context.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// Puts segments that share columns next to each other, so that a row of x is read again while it is
// still in a core's cache. Returns false, and leaves them alone, unless that saves misses. No
// result of a product depends on this order.
bool cluster(Context& context, const Csr& csr, std::vector<Segment>& segments);

}  // namespace fastsparse::cpu::prepared
