#include <algorithm>

#include "cpu/instruction_set.h"
#include "cpu/kernels.h"
#include "cpu/prepared/panel_product.h"
#include "cpu/prepared/prepared.h"
#include "cpu/reduce/feature_tiles.h"
#include "cpu/reduce/plain_reducer.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu::prepared {
namespace {

// `sums` has a row for each part, and is used up.
void join_parts(const Form& form, const GatherReduce& problem, int64_t slice, std::byte* sums,
                int64_t row_bytes) {
  const PlainReducer plain = PlainReducer::of(problem.dtype, problem.output.reduction);
  const int64_t count = std::ssize(form.parts);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const int64_t row = form.parts[first].row;
    while (end < count && form.parts[end].row == row) {
      const int64_t piece = end++;
      for (; end < count && !form.parts[end].starts_piece; ++end) {
        plain.merge(sums + piece * row_bytes, sums + end * row_bytes, problem.width);
      }
      if (piece > first)
        plain.merge(sums + first * row_bytes, sums + piece * row_bytes, problem.width);
    }
    const int64_t length =
        plus(problem.csr.rowptr[row + 1], times<int64_t>(problem.csr.rowptr[row], -1));
    plain.store(sums + first * row_bytes, problem.width, length, problem.output,
                problem.output.values.offset(slice, row));
  }
}

View<Panel> panels_for(const Form& form, const GatherReduce& problem) {
  const int64_t x_bytes = form.num_cols * problem.width * element_bytes(problem.dtype);
  const bool stays_in_order = !form.in_order.empty() && x_bytes < form.least_reordered_bytes;
  return stays_in_order || form.reordered.empty() ? form.in_order : form.reordered;
}

int64_t footprint(const Form& form, int64_t row_bytes) {
  return (form.num_cols + form.num_rows) * row_bytes;
}

Prefetching prefetching_of(const Form& form, int64_t row_bytes) {
  if (footprint(form, row_bytes) > int64_t{10} << 20)
    return prefetching_for(footprint(form, row_bytes));
  // Rows of one line take so few instructions that the processor runs further ahead by itself.
  if (form.num_cols * row_bytes <= kPrivateCacheBytes / (row_bytes <= kCacheLine ? 1 : 2))
    return {};
  // The operands would fit in L3, but the rest of a training step pushes them out.
  return {.level = Prefetch::kToL1, .lines_in_flight = 128};
}

// Writes the weights of the entries [begin, end) to their places in `ordered`.
template <class T>
void permute_weights(const Weights& weights, int64_t begin, int64_t end, T* ordered,
                     FaultLog& faults) {
  const auto* values = static_cast<const T*>(weights.data);
  const int64_t size = weights.index.size;
  weights.index.visit([&](const auto* order) {
    for (int64_t entry = begin; entry < end; ++entry) {
      if (in_range(order[entry], size)) [[likely]] {
        ordered[entry] = values[order[entry]];
      } else {
        checked_index(weights.index, entry, size, faults);
      }
    }
  });
}

template <class T>
class Product {
 public:
  Product(Context& context, const Form& form, const GatherReduce& problem)
      : context_(context),
        form_(form),
        problem_(problem),
        panels_(panels_for(form, problem)),
        part_stride_(ceil_div(problem.width, kPerLine) * kPerLine),
        work_(panels_.back().work_before + panels_.back().work()),
        num_tasks_(
            context.num_tasks_for((form.num_rows + form.num_entries) * (problem.width + 4) / 4)) {
    if (!form.parts.empty()) {
      part_sums_ = context.scratch().allocate<T>(std::ssize(form.parts) * part_stride_);
    }
    if (!form.blocks.empty()) {
      workspaces_ = context.scratch().allocate<std::byte>(context.num_threads() * kWorkspaceBytes);
    }
    // Where a task's entries are one range, it permutes their weights itself, into its own cache.
    const bool has_ranges = panels_.data() == form.in_order.data() && form.parts.empty();
    if (problem.weights.data == nullptr) {
      weights_ = ones_of(problem.dtype);
    } else if (problem.weights.index.present() && has_ranges && problem.num_slices == 1) {
      weights_ = ordered_ = context.scratch().allocate<T>(form.num_entries);
    } else {
      weights_ = in_entry_order(context, problem).data;
    }
  }

  void run() const {
    for (int64_t slice = 0; slice < problem_.num_slices; ++slice) {
      context_.for_each_task(num_tasks_,
                             [&](int64_t task, int worker) { run_task(slice, task, worker); });
      if (part_sums_ == nullptr) continue;
      join_parts(form_, problem_, slice, reinterpret_cast<std::byte*>(part_sums_),
                 part_stride_ * int64_t{sizeof(T)});
    }
  }

 private:
  static constexpr int64_t kPerLine = kCacheLine / sizeof(T);

  // Tasks are runs of panels with about equal work.
  const Panel* first_panel_of(int64_t task) const {
    const auto middle = [](const Panel& panel) { return panel.work_before + panel.work() / 2; };
    return std::to_address(
        std::ranges::lower_bound(panels_, work_ * task / num_tasks_, {}, middle));
  }

  void run_task(int64_t slice, int64_t task, int worker) const {
    const DenseOutput& out = problem_.output.values;
    const int64_t row_bytes = problem_.width * int64_t{sizeof(T)};
    PanelProduct rows{
        .form = &form_,
        .weights = weights_,
        .entry_mask = problem_.weights.data != nullptr ? UINT32_MAX : 0,
        .x = static_cast<const T*>(problem_.x.data) + problem_.x.offset(slice, 0),
        .x_stride = problem_.x.row_stride,
        .width = problem_.width,
        .prefetching = prefetching_of(form_, row_bytes),
        .stays_cached = footprint(form_, row_bytes) <= int64_t{4} << 20,
        .out = static_cast<T*>(out.data) + out.offset(slice, 0),
        .out_stride = out.row_stride,
        .divides = is_mean(problem_.output.reduction),
        .streams = should_stream(problem_),
        .workspace = workspaces_ == nullptr ? nullptr : workspaces_ + worker * kWorkspaceBytes};
    PanelProduct parts = rows;
    parts.out = part_sums_;
    parts.out_stride = part_stride_;
    parts.divides = parts.streams = false;
    const PanelProductFn kernel = simd_kernels().panels->product[static_cast<int>(problem_.dtype)];
    for (const Panel& panel : std::span(first_panel_of(task), first_panel_of(task + 1))) {
      if (ordered_ != nullptr) {
        permute_weights(problem_.weights, panel.first_entry,
                        panel.first_entry + panel.columns.count, ordered_, context_.faults());
      }
      kernel(panel.holds_parts ? parts : rows, panel);
    }
  }

  Context& context_;
  const Form& form_;
  const GatherReduce& problem_;
  View<Panel> panels_;
  int64_t part_stride_;
  int64_t work_;
  int64_t num_tasks_;
  const void* weights_ = nullptr;
  T* ordered_ = nullptr;
  T* part_sums_ = nullptr;
  std::byte* workspaces_ = nullptr;
};

// Indices that were overwritten behind torch's back have kept their version. A sample shows that.
bool seems_current(const Form& form, View<Panel> panels, const Csr& csr) {
  constexpr size_t kSamples = 12;
  for (size_t number = 0; number < panels.size(); number += 1 + panels.size() / kSamples) {
    const Panel& panel = panels[number];
    const Segment first =
        panel.rows.count > 0
            ? Segment{panel.first_entry, form.lengths[panel.rows.first], panel.rows.first}
            : form.segments[panel.segments.first];
    if (!panel.holds_parts && csr.rowptr[first.target + 1] != first.first_entry + first.length)
      return false;
    const uint32_t count = panel.rows.count > 0 ? panel.columns.count : first.length;
    for (uint32_t entry = 0; entry < lesser(count, 4U); ++entry) {
      if (csr.col[first.first_entry + entry] != form.columns[panel.columns.first + entry])
        return false;
    }
  }
  return true;
}

bool has_kernel(const GatherReduce& problem) {
  return (problem.dtype == DType::kFloat32 || problem.dtype == DType::kFloat64) &&
         problem.weights.slice_stride == 0 && problem.weights.entry_stride == 1 &&
         problem.csr.num_rows > 0 && problem.width > 0;
}

}  // namespace

void multiply(Context& context, const Form& form, const GatherReduce& problem) {
  const View<Panel> panels = panels_for(form, problem);
  // The form may have been cut for fewer threads than there are now.
  const bool is_too_coarse =
      std::ssize(panels) <
      lesser<int64_t>(context.num_threads(), form.num_entries / Context::kGrain);
  if (!has_kernel(problem) || is_too_coarse || !seems_current(form, panels, problem.csr))
    return run(context, problem);
  const auto multiply_whole_rows = [&](const GatherReduce& tile) {
    if (tile.dtype == DType::kFloat32) return Product<float>(context, form, tile).run();
    Product<double>(context, form, tile).run();
  };
  if (!suits_feature_tiles(problem)) return multiply_whole_rows(problem);
  reduce_by_feature_tiles(context, problem, multiply_whole_rows);
}

}  // namespace fastsparse::cpu::prepared
