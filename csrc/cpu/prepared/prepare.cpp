#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/prepared/blob.h"
#include "cpu/prepared/plan.h"
#include "cpu/prepared/prepared.h"

namespace fastsparse::cpu::prepared {
namespace {

template <class Index>
void copy_columns(const Index* col, const Plan& plan, const Panel& panel, uint32_t* to) {
  const auto copy = [&](uint32_t first_entry, uint32_t count) {
    to = std::transform(col + first_entry, col + first_entry + count, to,
                        [](Index column) { return u32(column); });
  };
  if (panel.rows.count > 0) copy(panel.first_entry, panel.columns.count);
  for (const Segment& segment : slice<Segment>(plan.segments, panel.segments)) {
    copy(segment.first_entry, segment.length);
  }
}

}  // namespace

void prepare(Context& context, const Csr& csr, const std::function<void*(int64_t)>& allocate) {
  int64_t findings = 0;
  run(context, InspectPattern{.csr = csr, .row = {}, .findings = &findings});
  const Plan plan = plan_for(context, csr);
  uint32_t* columns = write_blob(csr, plan, allocate(blob_bytes(plan)));
  for (const List<Panel>* panels : {&plan.in_order, &plan.reordered}) {
    context.for_each_task(std::ssize(*panels), [&](int64_t number, int /*worker*/) {
      const Panel& panel = (*panels)[number];
      csr.col.visit(
          [&](const auto* col) { copy_columns(col, plan, panel, columns + panel.columns.first); });
    });
  }
}

}  // namespace fastsparse::cpu::prepared
