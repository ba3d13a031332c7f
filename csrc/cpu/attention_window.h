// The interface of attention's inner loops. They pass their results to each other in panels: one
// accumulator for each head and entry of a window, which stay in L1.
#pragma once

#include <cstdint>

#include "core/problems/attention.h"
#include "cpu/prefetch.h"

namespace fastsparse::cpu {

inline constexpr int64_t kPanelHeads = 4;
inline constexpr int64_t kPanelEntries = 256;
// Loops work on whole registers, and so run past the last entry of a head.
inline constexpr int64_t kPanelStride = kPanelEntries + 16;

// A few heads of some consecutive rows, or of part of one row. Its indices have been checked.
struct AttentionWindow {
  int64_t first_row = 0;
  int64_t num_rows = 0;
  int64_t first_entry = 0;
  int64_t num_entries = 0;
  int64_t first_head = 0;
  int64_t num_heads = 0;
  const int32_t* bounds = nullptr;  // num_rows + 1 offsets from the first entry
  const int64_t* row = nullptr;     // of each entry; like `col`, it goes on with valid indices
  const int64_t* col = nullptr;
};

// The operand whose rows the columns select.
struct Gathered {
  DenseInput rows;
  int64_t width = 0;
  Prefetching prefetching;
};

// Where a window's rows go. Row 0 is the first of the window, and slice 0 the first of all heads.
struct WindowOutput {
  DenseOutput rows;
  bool holds_accumulators = false;
};

// The loops of one floating type in one instruction set. `factors` is null without dropout.
struct AttentionKernels {
  // products = own[row] . other[col]
  void (*dots)(const AttentionWindow&, const DenseInput& own, const Gathered& other,
               void* products);
  // out[row] = the sum of weights * x[col]
  void (*weighted_sums)(const AttentionWindow&, const void* weights, const Gathered& x,
                        const WindowOutput& out);
  // `order` maps the window's entries to those of the forward pattern, if it is present.
  void (*dropout)(const AttentionWindow&, const AttentionInputs&, const IndexArray& order,
                  void* factors);
  // The weights include the factors. `statistics` is (rows of the window, all heads).
  void (*softmax)(const AttentionWindow&, const AttentionInputs&, const void* logits,
                  const void* factors, void* weights, void* statistics);
  // Turns the logits into such weights, and the products grad[i] . v[j] into the logits' gradients.
  // `query` holds each entry's i, and `terms` all RowTerms.
  void (*softmax_gradient)(const AttentionWindow&, const AttentionInputs&, const int64_t* query,
                           const void* terms, const void* factors, void* logits, void* products);
};

}  // namespace fastsparse::cpu
