// The interface of attention's inner loops.
#pragma once

#include "core/problems/attention.h"
#include "cpu/head_window.h"

namespace fastsparse::cpu {

// The loops of one floating type in one instruction set. `factors` is null without dropout.
struct AttentionKernels {
  // products = own[row] . other[col]
  void (*dots)(const HeadWindow&, const DenseInput& own, const Gathered& other, void* products);
  // out[row] = the sum of weights * x[col]
  void (*weighted_sums)(const HeadWindow&, const void* weights, const Gathered& x,
                        const WindowOutput& out);
  // `order` maps the window's entries to those of the forward pattern, if it is present.
  void (*dropout)(const HeadWindow&, const AttentionInputs&, const IndexArray& order,
                  void* factors);
  // The weights include the factors. `statistics` is (rows of the window, all heads).
  void (*softmax)(const HeadWindow&, const AttentionInputs&, const void* logits,
                  const void* factors, void* weights, void* statistics);
  // Turns the logits into such weights, and the products grad[i] . v[j] into the logits' gradients.
  // `query` holds each entry's i, and `terms` all RowTerms.
  void (*softmax_gradient)(const HeadWindow&, const AttentionInputs&, const int64_t* query,
                           const void* terms, const void* factors, void* logits, void* products);
};

}  // namespace fastsparse::cpu
