// Scatter and gather along a dim, by an index that differs from fiber to fiber. A fiber is all the
// elements along that dim, at one position of the others. Every array is read in place, whatever
// its strides, and each fiber is reduced in its own order, so no result depends on the threads.
#pragma once

#include <vector>

#include "core/dtype.h"
#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

struct AlongDim {
  // The strides of the three arrays along one axis. An index that is broadcast has stride 0.
  struct Axis {
    int64_t extent = 1;
    int64_t index = 0;
    int64_t members = 0;
    int64_t groups = 0;
  };

  DType dtype = DType::kFloat32;  // float32, float64 or int64
  IndexArray index;               // only its address, width and name are read
  Axis along;                     // its extent counts the members
  int64_t num_groups = 0;
  std::vector<Axis> others;
};

// groups[index[p]] += members[p], where `groups` is contiguous. If it `accumulates`, a bad index
// leaves `groups` as it was. Otherwise `groups` arrives uninitialised.
void sum_along_dim(Context& context, const AlongDim& problem, const void* members, void* groups,
                   bool accumulates);

// `arg` is strided like `groups`. An empty group gets 0, and the length of a fiber as its position.
void extremum_along_dim(Context& context, const AlongDim& problem, bool largest,
                        const void* members, void* groups, int64_t* arg);

// members[p] = groups[index[p]].
void gather_along_dim(Context& context, const AlongDim& problem, const void* groups, void* members);

}  // namespace fastsparse::cpu
