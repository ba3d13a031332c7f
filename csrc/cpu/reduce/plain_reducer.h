#pragma once

#include "core/reducers.h"
#include "cpu/reduce/window.h"

namespace fastsparse::cpu {

// One reducer of core/reducers.h on rows of states, with its type erased.
struct PlainReducer {
  int64_t state_bytes;
  void (*clear)(void* states, int64_t count);
  void (*merge)(void* states, const void* others, int64_t count);
  void (*store)(const void* states, int64_t width, int64_t num_entries, const ReduceOutput& output,
                int64_t offset);
  // The kernel for integers and for the reductions that have no SIMD form.
  void (*reduce_window)(const ReduceWindow& window);

  static PlainReducer of(DType dtype, Reduction reduction);
};

}  // namespace fastsparse::cpu
