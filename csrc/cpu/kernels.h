// The CPU's kernel for each problem. A fault is thrown before the kernel returns.
#pragma once

#include "core/problem.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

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

}  // namespace fastsparse::cpu
