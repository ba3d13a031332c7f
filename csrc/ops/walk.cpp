#include <tuple>

#include "ops/call.h"
#include "ops/registry.h"

namespace fastsparse::ops {
namespace {

// A biased step costs about as much as inspecting this many entries.
constexpr int64_t kEntriesPerStep = 64;

// The entries are empty unless they are wanted.
std::tuple<Tensor, Tensor> biased_walk(const Tensor& rowptr, const Tensor& col, int64_t num_cols,
                                       const Tensor& start, int64_t length, double p, double q,
                                       bool columns_ascend, bool wants_entries,
                                       const Tensor& seed) {
  Call call("random_walk", col, "col");
  call.require_size(length, "walk_length");
  call.require(p > 0 && q > 0 && is_finite(p) && is_finite(q), "p is ", std::to_string(p),
               " and q is ", std::to_string(q), ", but both must be positive and finite");
  const Csr csr = call.csr(rowptr, col, num_cols);
  const IndexArray starts = call.indices(start, "start");
  // Refused here because a GPU would have no node to put in a faulty one's place.
  if (csr.num_rows == 0 && starts.size > 0) {
    call.reject("the matrix has no row to start from", ErrorKind::kIndex);
  }
  Tensor nodes = call.empty({starts.size, length + 1}, ScalarType::Long);
  Tensor entries = call.empty({starts.size, wants_entries ? length : 0}, ScalarType::Long);
  int64_t* inspection = nullptr;
  if (!columns_ascend && (p != 1 || q != 1) && nodes.numel() > csr.num_entries / kEntriesPerStep) {
    inspection = call.allocate<int64_t>(1);
    call.run(InspectPattern{csr, {}, inspection});
  }
  call.run(RandomWalk{csr, starts, length, call.seed(seed),
                      static_cast<int64_t*>(nodes.mutable_data_ptr()),
                      wants_entries ? static_cast<int64_t*>(entries.mutable_data_ptr()) : nullptr,
                      p, q, columns_ascend, inspection});
  return {nodes, entries};
}

Tensor random_walk(const Tensor& rowptr, const Tensor& col, int64_t num_cols, const Tensor& start,
                   int64_t length, const Tensor& seed) {
  return std::get<0>(biased_walk(rowptr, col, num_cols, start, length, 1, 1, false, false, seed));
}

const Operators kOperators{
    define<&random_walk>("_random_walk",
                         "(Tensor rowptr, Tensor col, SymInt num_cols, Tensor start, "
                         "SymInt length, Tensor seed) -> Tensor"),
    define<&biased_walk>(
        "_biased_walk",
        "(Tensor rowptr, Tensor col, SymInt num_cols, Tensor start, SymInt length, float p, "
        "float q, bool columns_ascend, bool wants_entries, Tensor seed) -> (Tensor, Tensor)")};

}  // namespace
}  // namespace fastsparse::ops
