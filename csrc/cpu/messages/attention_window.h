// The interface of attention's inner loops.
#pragma once

#include "core/problems/attention.h"
#include "cpu/messages/head_window.h"

namespace fastsparse::cpu {

// The loops of one floating type in one instruction set. `factors` is null without dropout.
struct AttentionKernels {
  // products = own[row] . other[col]
  void (*dots)(const HeadWindow&, const DenseInput& own, const Gathered& other, void* products);
  // logits = own[row] + other[col], for operands that hold one accumulator per head
  void (*sums)(const HeadWindow&, const DenseInput& own, const Gathered& other, void* logits);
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
  // The window is the transpose's, so an entry's column is its i. `terms` holds all RowTerms.
  void (*softmax_gradient)(const HeadWindow&, const AttentionInputs&, const void* terms,
                           const void* factors, void* logits, void* products);
  // out[entry[e] * stride + head] = panel[head, e]
  void (*unstage)(const HeadWindow&, const void* panel, const int64_t* entry, int64_t stride,
                  void* out);
};

}  // namespace fastsparse::cpu
