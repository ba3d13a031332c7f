#include "cpu/messages/program_steps.h"
#include "cpu/simd/dot.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/indices.h"
#include "cpu/simd/narrow_sum.h"
#include "cpu/simd/reduce.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T>
constexpr FloatingKernels kFloatingKernels{
    .sum = reduce_window<T, PackedSum>,
    .narrow_sum = sum_narrow_rows<T>,
    .min = reduce_window<T, PackedMin>,
    .max = reduce_window<T, PackedMax>,
    .softmax_stats = reduce_window<T, PackedSoftmaxStats>,
    .dot = dot_window<T>,
    .softmax = softmax_run<T>,
    .widen = widen_run<T>,
};

}  // namespace

extern const AttentionKernels kAttentionKernels[];
extern const SearchKernels kSearchKernels;
extern const FarthestKernels kFarthestKernels;

extern const ElementwiseSteps kElementwiseSteps[2];
extern const MoveSteps kMoveSteps[2];
extern const ValueSumSteps kValueSumSteps[2];
extern const ReductionSteps kReductionSteps[2];
extern const ProductSteps kProductSteps[2];

template <class T, int kType = std::is_same_v<T, double> ? 1 : 0>
constexpr ProgramKernels kProgramKernelsOf{kFullPack<T>,           kElementwiseSteps[kType],
                                           kMoveSteps[kType],      kValueSumSteps[kType],
                                           kReductionSteps[kType], kProductSteps[kType]};

constexpr const ProgramKernels* kProgramKernels[] = {&kProgramKernelsOf<float>,
                                                     &kProgramKernelsOf<double>};

// In the order of DType.
extern constinit const SimdKernels kKernels{copy_indices,
                                            ascend,
                                            copy_bounds,
                                            finish_streaming,
                                            {kFloatingKernels<float>, kFloatingKernels<double>,
                                             kFloatingKernels<Half>, kFloatingKernels<BFloat16>},
                                            kAttentionKernels,
                                            kProgramKernels,
                                            &kSearchKernels,
                                            &kFarthestKernels};

}  // namespace fastsparse::cpu::FS_ISA
