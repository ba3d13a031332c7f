#pragma once

#include "core/problems/points.h"
#include "cuda/context.h"

namespace fastsparse::cuda {

// The index of the point at each position of the tree, in scratch memory. The batch must ascend,
// and `largest` is the number of points in its largest example. The order varies from run to run,
// and no result depends on it.
template <class Real>
const int32_t* kd_order(Context& context, const Points& points, int64_t largest);

}  // namespace fastsparse::cuda
