// Everything that a device can be asked to do. A problem is plain data: views, sizes and options.
// Each device has one `run(Context&, const P&)` for each, so a missing kernel fails to compile.
//
// Shapes have been checked by the time a problem is run; the contents of index arrays have not.
// Any size may be zero, and outputs arrive uninitialised.
#pragma once

#include <variant>

#include "core/problems/argmax_gradients.h"
#include "core/problems/attention.h"
#include "core/problems/diagonal.h"
#include "core/problems/gather.h"
#include "core/problems/grid.h"
#include "core/problems/indices.h"
#include "core/problems/matching.h"
#include "core/problems/message_program.h"
#include "core/problems/periodic.h"
#include "core/problems/points.h"
#include "core/problems/reduce.h"
#include "core/problems/sample_entries.h"
#include "core/problems/sddmm.h"
#include "core/problems/softmax.h"
#include "core/problems/sort.h"
#include "core/problems/walk.h"

namespace fastsparse {

using Problem =
    std::variant<GatherReduce, Scatter, Sddmm, Gather, SoftmaxStep, IndexSort, Transpose,
                 CompressIndex, ExpandPointers, InspectPattern, FlattenIndex, RequireUnedited,
                 CountDiagonalEdit, ApplyDiagonalEdit, RandomWalk, Attention, AttentionGradient,
                 DropoutFactors, PrefixSum, InspectPoints, NeighborSearch, InvertCells, CountImages,
                 ListImages, ResolveImages, FarthestPoints, GridCells, Matching, SampleEntries,
                 ArgmaxGradientOfX, ArgmaxGradientOfValues, MessageProgram>;

}  // namespace fastsparse
