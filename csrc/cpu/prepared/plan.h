// Decides the order in which a product visits a pattern.
#pragma once

#include <vector>

#include "core/views.h"
#include "cpu/context.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

template <class T>
using List = std::vector<T>;

// What a form holds, apart from its copy of the columns.
struct Plan : Contents<List> {
  int64_t num_columns = 0;
};

inline uint32_t u32(int64_t number) {
  return static_cast<uint32_t>(number);
}

// For a pattern that has been checked.
Plan plan_for(Context& context, const Csr& csr);

}  // namespace fastsparse::cpu::prepared
