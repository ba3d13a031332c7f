// Chooses among three routes: a sorted index is a list of segments; narrow rows are added in place,
// as sorting would move more bytes than they hold; wide rows are sorted and gathered.
#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/reduce/direct_scatter.h"
#include "cpu/sort/indices.h"

namespace fastsparse::cpu {

void run(Context& context, const Scatter& problem) {
  const IndexArray& index = problem.index;
  const int64_t length = index.size;
  // A shuffled index gives itself away before any thread is woken.
  const bool may_be_sorted =
      length == 0 || simd_kernels().ascend(index, 0, lesser<int64_t>(length, 64));
  if (!may_be_sorted && suits_direct_scatter(problem)) return scatter_directly(context, problem);

  const IndexOutput pointers = context.scratch().allocate_indices(problem.num_groups + 1, length);
  IndexArray order;
  if (!may_be_sorted || !compress_if_sorted(context, {index, pointers})) {
    if (suits_direct_scatter(problem)) return scatter_directly(context, problem);
    const IndexOutput positions = context.scratch().allocate_indices(length, length);
    run(context, IndexSort{index, problem.num_groups, positions, {}, pointers});
    order = positions.as_input("order");
  }
  run(context, problem.over(problem.groups(pointers.as_input("ptr"), order)));
}

}  // namespace fastsparse::cpu
