// Chooses among three routes: a sorted index is a list of segments; narrow rows are added in place,
// as sorting would move more bytes than they hold; wide rows are sorted and gathered.
#include <algorithm>
#include <atomic>

#include "cpu/kernels.h"
#include "cpu/reduce/direct_scatter.h"

namespace fastsparse::cpu {
namespace {

bool is_sorted(Context& context, const IndexArray& index) {
  return index.visit([&](const auto* keys) {
    // A shuffled index gives itself away before any thread is woken.
    if (!std::is_sorted(keys, keys + lesser<int64_t>(index.size, 64))) return false;
    std::atomic<bool> sorted = true;
    context.for_each_range(index.size, 1, [&](int64_t begin, int64_t end) {
      if (sorted && !std::is_sorted(keys + begin, keys + lesser(end + 1, index.size)))
        sorted = false;
    });
    return sorted.load();
  });
}

}  // namespace

void run(Context& context, const Scatter& problem) {
  const int64_t length = problem.index.size;
  const bool sorted = is_sorted(context, problem.index);
  if (!sorted && suits_direct_scatter(problem)) return scatter_directly(context, problem);

  const IndexOutput pointers = context.scratch().allocate_indices(problem.num_groups + 1, length);
  IndexArray order;
  if (sorted) {
    run(context, CompressIndex{problem.index, pointers});
  } else {
    const IndexOutput positions = context.scratch().allocate_indices(length, length);
    run(context, IndexSort{problem.index, problem.num_groups, positions, {}, pointers});
    order = positions.as_input("order");
  }
  run(context, problem.over(problem.groups(pointers.as_input("ptr"), order)));
}

}  // namespace fastsparse::cpu
