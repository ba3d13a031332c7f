#include "ops/groups.h"

namespace fastsparse::ops {

Groups::Groups(Call& call, int64_t length, int64_t size, const OptionalTensor& index,
               const OptionalTensor& ptr, const OptionalTensor& order)
    : call_(call), size_(size), has_gaps_(!index), index_(call.indices(index, "index")) {
  call.require_size(size, "the number of groups");
  call.require(index || ptr, "either index or ptr must be given");
  call.require(!order || (index && ptr), "order needs both index and ptr");
  call.require(!index || index_.size == length, "index has ", index_.size,
               " elements, but the axis it applies to has ", length);
  if (!ptr) return;
  runs_ = call.segments(*ptr, "indptr", length, false);
  call.require(runs_.num_rows == size, "indptr describes ", runs_.num_rows,
               " groups, but there are ", size);
  runs_.col = call.indices(order, "order");
  call.require(!order || runs_.col.size == length, "order and index differ in length");
}

const IndexArray& Groups::index() {
  if (!index_.present()) {
    const IndexOutput expanded = call_.allocate_indices(runs_.num_entries, size_);
    call_.run(ExpandPointers{runs_, expanded});
    index_ = expanded.as_input("index");
  }
  return index_;
}

ReduceResult Groups::reduce(Reduction reduction, const Tensor& src, const Layout& layout,
                            bool may_vary) {
  const DType dtype =
      needs_floating_type(reduction) ? call_.floating_dtype(src, "src") : call_.dtype(src, "src");
  ReduceResult result(call_, reduction, layout.with_rows(size_), src.scalar_type(),
                      layout.num_rows);
  const Scatter scatter{.dtype = dtype,
                        .index = index_,
                        .num_groups = size_,
                        .x = dense_input(call_, src, "src", layout),
                        .num_slices = layout.num_slices,
                        .width = layout.width,
                        .output = result.output,
                        .may_vary = may_vary};
  if (runs_.rowptr.present()) {
    call_.run(scatter.over(runs_));
  } else {
    call_.run(scatter);
  }
  return result;
}

}  // namespace fastsparse::ops
