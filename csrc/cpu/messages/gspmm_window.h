// The interface of the inner loop of a g-SpMM.
#pragma once

#include "core/problems/gspmm.h"
#include "cpu/messages/head_window.h"

namespace fastsparse::cpu {

// Fetching this many entries ahead hides the latency of memory for edges in random order.
inline constexpr int64_t kEdgeLookahead = 16;

struct GSpmmWindow {
  HeadWindow heads;
  // Each entry's row of the weights and of the edge operands. Checked, and with lookahead.
  const int64_t* entry = nullptr;
  const int64_t* edge = nullptr;
  Prefetching of_columns;
  Prefetching of_edges;
  WindowOutput rows;     // where the sums go, if the rows are the target
  bool streams = false;  // every pack of the edges that are the target may bypass the caches
};

using GSpmmFn = void (*)(const GSpmm&, const GSpmmWindow&);

}  // namespace fastsparse::cpu
