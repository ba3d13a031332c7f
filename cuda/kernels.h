// The CUDA side of core/problem.h. Each call only queues work on the context's stream.
#pragma once

#include "core/problem.h"
#include "cuda/context.h"

namespace fastsparse::cuda {

void run(Context& context, const GatherReduce& problem);
void run(Context& context, const Scatter& problem);
void run(Context& context, const Sddmm& problem);
void run(Context& context, const Gather& problem);
void run(Context& context, const SoftmaxStep& problem);
void run(Context& context, const Attention& problem);
void run(Context& context, const AttentionGradient& problem);
void run(Context& context, const DropoutFactors& problem);
void run(Context& context, const MessageProgram& problem);
void run(Context& context, const ArgmaxGradientOfX& problem);
void run(Context& context, const ArgmaxGradientOfValues& problem);
void run(Context& context, const IndexSort& problem);
void run(Context& context, const Transpose& problem);
void run(Context& context, const CompressIndex& problem);
void run(Context& context, const ExpandPointers& problem);
void run(Context& context, const InspectPattern& problem);
void run(Context& context, const FlattenIndex& problem);
void run(Context& context, const RequireUnedited& problem);
void run(Context& context, const CountDiagonalEdit& problem);
void run(Context& context, const ApplyDiagonalEdit& problem);
void run(Context& context, const RandomWalk& problem);
void run(Context& context, const PrefixSum& problem);
void run(Context& context, const InspectPoints& problem);
void run(Context& context, const NeighborSearch& problem);
void run(Context& context, const InvertCells& problem);
void run(Context& context, const CountImages& problem);
void run(Context& context, const ListImages& problem);
void run(Context& context, const ResolveImages& problem);
void run(Context& context, const FarthestPoints& problem);
void run(Context& context, const GridCells& problem);
void run(Context& context, const Matching& problem);
void run(Context& context, const SampleEntries& problem);

}  // namespace fastsparse::cuda
