#include "cpu/simd/attention_features.h"
#include "cpu/simd/attention_weights.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T>
constexpr AttentionKernels kOfType{
    .dots = attention_dots<T>,
    .sums = attention_sums<Accumulator<T>>,
    .weighted_sums = attention_weighted_sums<T>,
    .dropout = attention_dropout<Accumulator<T>>,
    .softmax = attention_softmax<Accumulator<T>>,
    .softmax_gradient = attention_softmax_gradient<Accumulator<T>>,
    .unstage = attention_unstage<Accumulator<T>>,
};

}  // namespace

// In the order of DType.
extern constinit const AttentionKernels kAttentionKernels[4]{kOfType<float>, kOfType<double>,
                                                             kOfType<Half>, kOfType<BFloat16>};

}  // namespace fastsparse::cpu::FS_ISA
