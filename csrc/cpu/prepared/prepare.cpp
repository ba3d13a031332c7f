#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/prepared/blob.h"
#include "cpu/prepared/blocks.h"
#include "cpu/prepared/clustering.h"
#include "cpu/prepared/prepared.h"
#include "cpu/reduce_tasks.h"
#include "cpu/window.h"

namespace fastsparse::cpu::prepared {
namespace {

uint32_t u32(int64_t number) {
  return static_cast<uint32_t>(number);
}

// What a form holds, apart from its copy of the columns.
struct Plan {
  std::vector<Segment> segments;
  std::vector<Panel> panels;
  std::vector<Part> parts;
  std::vector<Blocks> blocks;  // of each panel
  bool is_clustered = false;

  std::span<Segment> segments_of(const Panel& panel) {
    return std::span(segments).subspan(panel.first_segment, panel.num_segments);
  }
};

// Lists the rows that fit in a window, and returns the parts of the others.
std::vector<Segment> cut_rows(const Csr& csr, Plan& plan) {
  const LongRows long_rows = ReduceTasks::long_rows_of(csr);
  std::vector<Segment> of_parts;
  const auto add_piece = [&](int64_t row, Span piece) {
    for (int64_t first = piece.begin; first < piece.end; first += kWindowEntries) {
      of_parts.push_back({u32(first), u32(lesser(kWindowEntries, piece.end - first)),
                          u32(std::ssize(plan.parts))});
      plan.parts.push_back({u32(row), first == piece.begin});
    }
  };
  plan.segments.reserve(csr.num_rows);
  for (int64_t row = 0; row < csr.num_rows; ++row) {
    const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
    if (span.size() <= kWindowEntries) {
      plan.segments.push_back({u32(span.begin), u32(span.size()), u32(row)});
    } else if (!long_rows.is_long(span)) {
      add_piece(row, span);
    } else {
      const Span slots = long_rows.slots_of(span);
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        add_piece(row, long_rows.piece_of(span, slot));
      }
    }
  }
  return of_parts;
}

// Over the segments from `first` on.
void add_panels(Plan& plan, int64_t first, bool holds_parts, int64_t most_work,
                int64_t& num_columns) {
  for (int64_t end = first; first < std::ssize(plan.segments); first = end) {
    const int64_t first_column = num_columns;
    while (end < std::ssize(plan.segments) && end - first < kMostPanelSegments &&
           (end - first) + (num_columns - first_column) < most_work) {
      num_columns += plan.segments[end++].length;
    }
    plan.panels.push_back({u32(first), u32(end - first), u32(first_column),
                           u32(num_columns - first_column), 0, 0, holds_parts});
  }
}

Plan plan_for(Context& context, const Csr& csr) {
  Plan plan;
  std::vector<Segment> of_parts = cut_rows(csr, plan);
  plan.is_clustered = cluster(context, csr, plan.segments);
  // Large panels share more columns, but every thread needs several.
  const auto most_work = clamped<int64_t>(
      (csr.num_rows + csr.num_entries) / (int64_t{12} * context.num_threads()), 256, 1 << 17);
  int64_t num_columns = 0;
  add_panels(plan, 0, false, most_work, num_columns);
  const int64_t num_whole = std::ssize(plan.segments);
  std::ranges::stable_sort(of_parts, {},
                           [&](const Segment& part) { return csr.col[part.first_entry]; });
  plan.segments.insert(plan.segments.end(), of_parts.begin(), of_parts.end());
  add_panels(plan, num_whole, true, most_work, num_columns);

  plan.blocks.resize(plan.panels.size());
  std::vector<std::vector<uint32_t>> ranks(context.num_threads());
  context.for_each_task(std::ssize(plan.panels), [&](int64_t number, int worker) {
    const std::span segments = plan.segments_of(plan.panels[number]);
    plan.blocks[number] = cut_into_blocks(csr, segments, ranks[worker]);
  });
  return plan;
}

void write_panel(const Csr& csr, const Form& form, const Panel& panel, const Blocks& blocks,
                 const Counts& start) {
  csr.col.visit([&](const auto* col) {
    uint32_t* to = writable(form.columns) + panel.first_column;
    for (const Segment& segment : form.segments.subspan(panel.first_segment, panel.num_segments)) {
      to = std::transform(col + segment.first_entry, col + segment.first_entry + segment.length, to,
                          u32);
    }
  });
  std::ranges::transform(blocks.blocks, writable(form.blocks) + start.blocks, [&](Block block) {
    block.first_column += start.block_columns;
    block.first_run += start.runs;
    block.first_slot += start.slots;
    return block;
  });
  std::ranges::copy(blocks.columns, writable(form.block_columns) + start.block_columns);
  std::ranges::copy(blocks.runs, writable(form.runs) + start.runs);
  std::ranges::copy(blocks.slots, writable(form.slots) + start.slots);
}

}  // namespace

void prepare(Context& context, const Csr& csr, const std::function<void*(int64_t)>& allocate) {
  int64_t findings = 0;
  run(context, InspectPattern{.csr = csr, .row = {}, .findings = &findings});
  Plan plan = plan_for(context, csr);

  Counts counts{std::ssize(plan.panels), std::ssize(plan.segments), csr.num_entries,
                std::ssize(plan.parts)};
  std::vector<Counts> starts;
  for (size_t number = 0; number < plan.panels.size(); ++number) {
    const Blocks& blocks = plan.blocks[number];
    starts.push_back(counts);
    plan.panels[number].first_block = u32(counts.blocks);
    plan.panels[number].num_blocks = u32(std::ssize(blocks.blocks));
    counts.blocks += std::ssize(blocks.blocks);
    counts.block_columns += std::ssize(blocks.columns);
    counts.runs += std::ssize(blocks.runs);
    counts.slots += std::ssize(blocks.slots);
  }
  const Form form = create_blob(allocate(blob_bytes(counts)), csr, plan.is_clustered, counts);
  std::ranges::copy(plan.panels, writable(form.panels));
  std::ranges::copy(plan.segments, writable(form.segments));
  std::ranges::copy(plan.parts, writable(form.parts));
  context.for_each_task(counts.panels, [&](int64_t number, int /*worker*/) {
    write_panel(csr, form, plan.panels[number], plan.blocks[number], starts[number]);
  });
}

}  // namespace fastsparse::cpu::prepared
