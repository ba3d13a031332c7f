// Fused attention. For each head, and each entry e in row i and column j:
//
//   logit(e)   q[i] . k[j], or q[i] + k[j] if the scoring is additive
//   score(e)   logit(e) * slope(e)
//   weight(e)  the softmax of the scores of row i
//   out[i]     the sum over row i of weight(e) * dropout(e) * v[j]
//
// Floating types only. Every array that is not a view is contiguous and aligned to 16 bytes.
#pragma once

#include <cfloat>

#include "core/dropout.h"
#include "core/dtype.h"
#include "core/views.h"

namespace fastsparse {

// A scale has two equal slopes, and a leaky ReLU has 1 above zero. `Values` may be a SIMD vector.
template <class Acc>
struct Slopes {
  Acc above_zero;
  Acc otherwise;

  template <class Values>
  FS_INLINE Values at(Values logit) const {
    return logit > 0 ? above_zero - Values{} : otherwise - Values{};
  }

  // The gradient subtracts a saved maximum from this, and needs the very bits that the maximum was
  // taken of. Adding zero keeps the product from being fused with that subtraction.
  template <class Values>
  FS_INLINE Values score(Values logit) const {
    return logit * at(logit) + 0;
  }
};

struct AttentionInputs {
  DType dtype = DType::kFloat32;
  Csr csr;
  // Slices are heads. If the scoring is additive, q and k hold accumulators and have width 1.
  DenseInput q;
  DenseInput k;
  DenseInput v;
  int64_t num_heads = 1;
  int64_t key_width = 0;
  int64_t value_width = 0;
  bool is_additive = false;
  double factor = 1;  // the negative slope if the scoring is additive, else the scale
  Dropout dropout;    // of element entry * num_heads + head

  template <class Acc>
  FS_INLINE Slopes<Acc> slopes() const {
    return {static_cast<Acc>(is_additive ? 1 : factor), static_cast<Acc>(factor)};
  }
};

// The largest of some scores, and the sum of exp(score - max).
template <class Acc>
struct ScoreStatistics {
  // Finite, so that a score of minus infinity has weight 0 and not NaN.
  static constexpr Acc kNoScore = static_cast<Acc>(sizeof(Acc) == 8 ? -DBL_MAX : -FLT_MAX);

  Acc max = kNoScore;
  Acc sum = 0;

  FS_INLINE Acc inverse_sum() const { return sum == 0 ? 0 : 1 / sum; }
};

// What the gradient needs to know of one head of a row. It is padded to be read in one load.
template <class Acc>
struct alignas(4 * sizeof(Acc)) RowTerms {
  Acc max;
  Acc inverse_sum;
  Acc mean_gradient;  // grad[i] . out[i], which is the weighted mean of the weights' gradients
  Acc padding;
};

struct Attention {
  AttentionInputs inputs;
  void* out = nullptr;         // (rows, heads, value_width)
  void* statistics = nullptr;  // (rows, heads) of ScoreStatistics
};

// Recomputes the weights from the statistics.
struct AttentionGradient {
  AttentionInputs inputs;
  Csr transpose;
  IndexArray order;  // where the transpose's entries stand in the pattern
  DenseInput grad;
  DenseInput out;
  const void* statistics = nullptr;
  void* grad_q = nullptr;
  void* grad_k = nullptr;
  void* grad_v = nullptr;
};

// Writes the factors of the first `size` elements, for derivatives that take the unfused route.
struct DropoutFactors {
  DType dtype = DType::kFloat32;
  Dropout dropout;  // active
  int64_t size = 0;
  void* out = nullptr;
};

}  // namespace fastsparse
