#pragma once

#include "ops/call.h"
#include "ops/dense_operand.h"
#include "ops/reduce_result.h"

// The arguments that every operator over groups starts with.
#define FS_GROUP_ARGUMENTS \
  "Tensor src, int dim, SymInt size, Tensor? index, Tensor? ptr=None, Tensor? order=None"

namespace fastsparse::ops {

// An assignment of `length` positions to `size` groups, in one of three forms:
//   index                the group of each position, in any order
//   ptr                  consecutive runs, which may leave out both ends
//   index, ptr, order    both, from a sort; `order` is absent if the index was already sorted
class Groups {
 public:
  Groups(Call& call, int64_t length, int64_t size, const OptionalTensor& index,
         const OptionalTensor& ptr, const OptionalTensor& order);

  int64_t size() const { return size_; }

  // Whether `index()` may hold kNoIndex.
  bool has_gaps() const { return has_gaps_; }

  // The group of each position, expanded from the pointers if need be.
  const IndexArray& index();

  // `may_vary` is as in Scatter.
  ReduceResult reduce(Reduction reduction, const Tensor& src, const Layout& layout,
                      bool may_vary = false);

 private:
  Call& call_;
  int64_t size_;
  bool has_gaps_;
  IndexArray index_;
  Csr runs_;
};

}  // namespace fastsparse::ops
