#include "cpu/prepared/plan.h"

#include <algorithm>

#include "cpu/instruction_set.h"
#include "cpu/prefetch.h"
#include "cpu/prepared/blocks.h"
#include "cpu/prepared/bundles.h"
#include "cpu/prepared/clustering.h"
#include "cpu/prepared/column_set.h"
#include "cpu/reduce/reduce_tasks.h"
#include "cpu/reduce/window.h"

namespace fastsparse::cpu::prepared {
namespace {

// Until x is this large, a clustered order saves less than it costs to read the values and to write
// the rows out of turn.
constexpr int64_t kLeastClusteredBytes = int64_t{12} << 20;
// A segment finds the rest of its bundle among this many neighbours in the order of visits.
constexpr int64_t kStretchSegments = 2 * kMostPanelRows;

int64_t entries_of(std::span<const Segment> segments) {
  int64_t total = 0;
  for (const Segment& segment : segments) total += segment.length;
  return total;
}

// Cuts the rows that do not fit in a window. Parts that start at the same column come together.
List<Segment> cut_long_rows(const Csr& csr, List<Part>& parts) {
  const LongRows long_rows = ReduceTasks::long_rows_of(csr);
  List<Segment> segments;
  const auto add_piece = [&](int64_t row, Span piece) {
    for (int64_t first = piece.begin; first < piece.end; first += kWindowEntries) {
      segments.push_back(
          {u32(first), u32(lesser(kWindowEntries, piece.end - first)), u32(std::ssize(parts))});
      parts.push_back({u32(row), first == piece.begin});
    }
  };
  for (int64_t row = 0; row < csr.num_rows; ++row) {
    const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
    if (span.size() <= kWindowEntries) continue;
    if (!long_rows.is_long(span)) {
      add_piece(row, span);
      continue;
    }
    const Span slots = long_rows.slots_of(span);
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      add_piece(row, long_rows.piece_of(span, slot));
    }
  }
  std::ranges::stable_sort(segments, {},
                           [&](const Segment& part) { return csr.col[part.first_entry]; });
  return segments;
}

List<Segment> whole_rows(const Csr& csr) {
  List<Segment> segments;
  segments.reserve(csr.num_rows);
  for (int64_t row = 0; row < csr.num_rows; ++row) {
    const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
    if (span.size() <= kWindowEntries)
      segments.push_back({u32(span.begin), u32(span.size()), u32(row)});
  }
  return segments;
}

// Appends to a plan the panels of one way through the pattern.
class PanelCutter {
 public:
  // Large panels share more columns, but every thread needs several.
  PanelCutter(Plan& plan, List<Panel>& panels, const Csr& csr, int num_threads)
      : plan_(plan),
        panels_(panels),
        share_(clamped<int64_t>(
            ceil_div(Panel::work_of(csr.num_rows, csr.num_entries), int64_t{8} * num_threads), 256,
            1 << 17)) {}

  void add_rows(const Csr& csr) {
    plan_.lengths.resize(csr.num_rows);
    for (int64_t row = 0; row < csr.num_rows;) {
      Panel panel{.rows = {u32(row)}, .first_entry = u32(csr.rowptr[row])};
      for (; row < csr.num_rows && has_room(panel, 1); ++row) {
        const int64_t length = csr.rowptr[row + 1] - csr.rowptr[row];
        if (length > kWindowEntries) break;
        plan_.lengths[row] = static_cast<uint16_t>(length);
        panel.columns.count += length;
        ++panel.rows.count;
      }
      if (panel.rows.count == 0) {
        ++row;  // it is in parts
      } else {
        add(panel);
      }
    }
  }

  // If they are bundled, their bundles are the last ones of the plan.
  void add_segments(std::span<const Segment> segments, bool are_parts, bool are_bundled = false) {
    const size_t step = are_bundled ? kBundleSegments : 1;
    while (!segments.empty()) {
      Panel panel{.segments = {u32(std::ssize(plan_.segments))}, .holds_parts = are_parts};
      if (are_bundled) panel.bundles.first = plan_.bundles.size() - segments.size() / step;
      for (; !segments.empty() && has_room(panel, step); segments = segments.subspan(step)) {
        plan_.segments.insert(plan_.segments.end(), segments.data(), segments.data() + step);
        panel.segments.count += step;
        panel.columns.count += entries_of(segments.first(step));
        panel.bundles.count += are_bundled ? 1 : 0;
      }
      add(panel);
    }
  }

 private:
  // Panels end where shares do, so that threads can get equal work.
  bool has_room(const Panel& panel, size_t more) const {
    return panel.rows.count + panel.segments.count + more <= kMostPanelRows &&
           work_in_share_ + panel.work() < share_;
  }

  void add(Panel panel) {
    panel.columns.first = u32(plan_.num_columns);
    panel.work_before = u32(work_);
    plan_.num_columns += panel.columns.count;
    work_ += panel.work();
    work_in_share_ = work_ % share_;
    panels_.push_back(panel);
  }

  Plan& plan_;
  List<Panel>& panels_;
  int64_t share_;
  int64_t work_ = 0;
  int64_t work_in_share_ = 0;
};

template <class T>
void append(List<T>& list, const List<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

void add_bundled(Context& context, const Csr& csr, std::span<Segment> segments, bool are_parts,
                 List<ColumnSet>& used, PanelCutter& cutter, Plan& plan) {
  const int64_t count = std::ssize(segments);
  const int64_t num_stretches = ceil_div(count, kStretchSegments);
  const auto stretch = [&](int64_t number) {
    const int64_t first = count * number / num_stretches;
    return segments.subspan(first, count * (number + 1) / num_stretches - first);
  };
  List<Bundles> found(num_stretches);
  context.for_each_task(num_stretches, [&](int64_t number, int worker) {
    if (simd_kernels().panels->sums_bundles && used[worker].collect_if_shared(csr, stretch(number)))
      found[number] = gather_into_bundles(csr, stretch(number));
  });
  for (int64_t number = 0; number < num_stretches; ++number) {
    Bundles& more = found[number];
    for (Bundle& bundle : more.bundles) {
      bundle.columns.first += plan.bundle_columns.size();
      bundle.first_mask += plan.masks.size();
    }
    append(plan.bundles, more.bundles);
    append(plan.bundle_columns, more.columns);
    append(plan.masks, more.masks);
    const size_t num_bundled = more.bundles.size() * kBundleSegments;
    cutter.add_segments(stretch(number).first(num_bundled), are_parts, true);
    cutter.add_segments(stretch(number).subspan(num_bundled), are_parts);
  }
}

void add_blocks(Context& context, const Csr& csr, List<ColumnSet>& used, Plan& plan) {
  List<Blocks> found(plan.reordered.size());
  context.for_each_task(std::ssize(found), [&](int64_t number, int worker) {
    const Panel& panel = plan.reordered[number];
    const View<Segment> segments = slice<Segment>(plan.segments, panel.segments);
    if (panel.bundles.count == 0 && used[worker].collect_if_shared(csr, segments))
      found[number] = cut_into_blocks(csr, segments, used[worker]);
  });
  for (size_t number = 0; number < found.size(); ++number) {
    Blocks& more = found[number];
    for (Block& block : more.blocks) {
      block.columns.first += plan.block_columns.size();
      block.runs.first += plan.runs.size();
      block.first_slot += plan.slots.size();
    }
    plan.reordered[number].blocks = {u32(std::ssize(plan.blocks)), u32(std::ssize(more.blocks))};
    append(plan.blocks, more.blocks);
    append(plan.block_columns, more.columns);
    append(plan.runs, more.runs);
    append(plan.slots, more.slots);
  }
}

// With short rows, threads lose more by writing rows side by side than they gain by reading less.
// With short columns there is little to read again, and the workspaces would outgrow the matrix.
bool may_gain_by_reordering(const Csr& csr) {
  return csr.num_entries >= 24 * greater<int64_t>(csr.num_rows, 1) &&
         csr.num_entries >= 4 * csr.num_cols;
}

bool shares_many_columns(const Plan& plan) {
  int64_t sharing = 0;
  for (const Panel& panel : plan.reordered) {
    if (panel.bundles.count + panel.blocks.count > 0) sharing += panel.columns.count;
  }
  return 3 * sharing > plan.num_columns;
}

}  // namespace

Plan plan_for(Context& context, const Csr& csr) {
  Plan plan;
  List<Segment> of_parts = cut_long_rows(csr, plan.parts);
  if (may_gain_by_reordering(csr)) {
    List<Segment> of_rows = whole_rows(csr);
    const bool is_clustered = cluster(context, csr, of_rows);
    PanelCutter cutter(plan, plan.reordered, csr, context.num_threads());
    List<ColumnSet> used(context.num_threads());
    add_bundled(context, csr, of_rows, false, used, cutter, plan);
    add_bundled(context, csr, of_parts, true, used, cutter, plan);
    add_blocks(context, csr, used, plan);
    const int64_t narrow_bytes = csr.num_cols * kCacheLine;
    if (shares_many_columns(plan)) {
      // Narrow rows cannot use what they share.
      if (narrow_bytes > kPrivateCacheBytes) return plan;
      plan.least_reordered_bytes = 2 * narrow_bytes;
    } else if (is_clustered) {
      if (narrow_bytes >= kLeastClusteredBytes) return plan;
      plan.least_reordered_bytes = kLeastClusteredBytes;
    } else {
      plan = {{.parts = std::move(plan.parts)}};
    }
  }
  PanelCutter cutter(plan, plan.in_order, csr, context.num_threads());
  cutter.add_rows(csr);
  cutter.add_segments(of_parts, true);
  return plan;
}

}  // namespace fastsparse::cpu::prepared
