#pragma once

#include "core/views.h"
#include "cpu/context.h"

namespace fastsparse::cpu {

struct SortOutputs {
  IndexOutput pointers;  // optional
  IndexOutput order;
  IndexOutput row;  // of each entry, if the keys are a pattern's columns
};

bool suits_partition_sort(const IndexArray& keys, int64_t bound);

// `pattern` is null, or has `keys` as its columns and checked pointers.
void partition_sort(Context& context, const IndexArray& keys, int64_t bound, const Csr* pattern,
                    const SortOutputs& outputs);

}  // namespace fastsparse::cpu
