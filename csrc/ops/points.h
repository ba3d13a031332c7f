// What the operators on clouds of points share.
#pragma once

#include "ops/call.h"

namespace fastsparse::ops {

// Checks the shapes, and has the device check the contents, as InspectPoints says.
Points checked_points(Call& call, const Tensor& tensor, const char* name,
                      const OptionalTensor& batch, const char* batch_name,
                      bool is_one_example = false);

// A search's result: (2, pairs), with the queries in the row that `queries_first` says.
class PairTensor final : public PairAllocator {
 public:
  PairTensor(Call& call, bool queries_first) : call_(call), queries_first_(queries_first) {}

  Pairs allocate(int64_t count) override;

  const Tensor& tensor() const { return tensor_; }
  int64_t count() const { return tensor_.size(1); }
  Pairs pairs() const;

 private:
  Call& call_;
  bool queries_first_;
  Tensor tensor_;
};

}  // namespace fastsparse::ops
