// Walks a pattern for one pass over features that come in heads. Short rows share a window. A
// longer row is reduced window by window to states, which are merged.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/messages/head_window.h"
#include "cpu/reduce/reduce_tasks.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {

// A contiguous (rows, heads, width) result of a pass. A state holds one row of each of the pass's
// results, one after the other, as accumulators.
struct PassResult {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t width = 0;
};

template <class Acc>
struct Panels {
  using Panel = std::array<Acc, kPanelHeads * kPanelStride>;

  alignas(kCacheLine) Panel first{};
  Panel second{};
  Panel factors{};
};

// `Pass` has a type Acc, two `results`, and:
//   reduce(window, panels, outputs)  writes the window's heads of both results
//   merge(total, part)               adds to a state that of the entries which follow
template <class Pass>
class HeadWalk {
 public:
  // `width` is about how many features of a head the pass reads for each entry.
  HeadWalk(Context& context, const Csr& csr, int64_t num_heads, int64_t width, const Pass& pass)
      : context_(context),
        csr_(csr),
        pass_(pass),
        num_heads_(num_heads),
        tasks_(context, csr, (csr.num_rows + csr.num_entries) * num_heads * (4 + width / 4)) {}

  void run() {
    check_pointers(context_, csr_);
    // Each piece has a state, and each worker two.
    const int64_t state_size = num_heads_ * (pass_.results[0].width + pass_.results[1].width);
    const int64_t stride = ceil_div(state_size, kCacheLine) * kCacheLine;
    Acc* states = context_.scratch().allocate<Acc>(
        (tasks_.num_pieces() + int64_t{2} * context_.num_threads()) * stride);

    context_.for_each_task(tasks_.size(), [&](int64_t number, int64_t worker) {
      Acc* own_states = states + (tasks_.num_pieces() + 2 * worker) * stride;
      Task task(*this, own_states + stride);
      tasks_.run(
          number,
          [&](const ReduceTasks::Piece& piece) {
            task.reduce_to_state(piece.row, piece.entries, states + piece.number * stride);
          },
          [&](int64_t begin, int64_t end) { task.reduce_rows(begin, end, own_states); });
    });
    tasks_.join([&](int64_t total,
                    int64_t part) { pass_.merge(states + total * stride, states + part * stride); },
                [&](int64_t total, int64_t row) { store(states + total * stride, row); });
  }

 private:
  using Acc = typename Pass::Acc;
  using Outputs = std::array<WindowOutput, 2>;

  WindowOutput output_from(const PassResult& result, int64_t row) const {
    const int64_t row_stride = num_heads_ * result.width;
    const int64_t skipped = row * row_stride * element_bytes(result.dtype);
    return {{static_cast<std::byte*>(result.data) + skipped, result.width, row_stride}, false};
  }

  Outputs outputs_in(Acc* state) const {
    const auto& [first, second] = pass_.results;
    return {WindowOutput{{state, first.width, 0}, true},
            WindowOutput{{state + num_heads_ * first.width, second.width, 0}, true}};
  }

  void store(const Acc* state, int64_t row) const {
    for (const PassResult& result : pass_.results) {
      const int64_t size = num_heads_ * result.width;
      visit_floating(result.dtype, [&]<class T>() {
        std::transform(state, state + size, static_cast<T*>(result.data) + row * size,
                       [](Acc value) { return narrow<T>(static_cast<Accumulator<T>>(value)); });
      });
      state += size;
    }
  }

  // Every step returns false once it has reported a fault, which ends the task.
  class Task {
   public:
    Task(const HeadWalk& walk, Acc* window_state) : walk_(walk), window_state_(window_state) {}

    void reduce_rows(int64_t row, int64_t end_row, Acc* state) {
      const auto& [first, second] = walk_.pass_.results;
      while (row < end_row) {
        const Span entries{walk_.csr_.rowptr[row], walk_.csr_.rowptr[row + 1]};
        const int64_t num_rows = stage_bounds(row, end_row);
        if (num_rows > 0) {
          const Outputs outputs{walk_.output_from(first, row), walk_.output_from(second, row)};
          if (!reduce_window(row, num_rows, entries.begin, outputs)) return;
        } else if (!walk_.tasks_.is_long(entries)) {
          if (!reduce_to_state(row, entries, state)) return;
          walk_.store(state, row);
        }
        row += greater<int64_t>(num_rows, 1);
      }
    }

    bool reduce_to_state(int64_t row, Span entries, Acc* state) {
      for (int64_t entry = entries.begin; entry < entries.end; entry += kPanelEntries) {
        const bool is_first = entry == entries.begin;
        bounds_[1] = static_cast<int32_t>(lesser(kPanelEntries, entries.end - entry));
        const Outputs outputs = walk_.outputs_in(is_first ? state : window_state_);
        if (!reduce_window(row, 1, entry, outputs)) return false;
        if (!is_first) walk_.pass_.merge(state, window_state_);
      }
      return true;
    }

   private:
    // Returns how many rows from `first_row` on fit in one window together.
    int64_t stage_bounds(int64_t first_row, int64_t end_row) {
      const IndexArray rowptr = walk_.csr_.rowptr;
      const int64_t first = rowptr[first_row];
      const int64_t most_rows = lesser(kPanelEntries, end_row - first_row);
      int64_t count = 0;
      for (; count < most_rows; ++count) {
        const int64_t bound = rowptr[first_row + count + 1] - first;
        if (bound > kPanelEntries) break;
        bounds_[count + 1] = static_cast<int32_t>(bound);
      }
      return count;
    }

    bool reduce_window(int64_t first_row, int64_t num_rows, int64_t first_entry,
                       const Outputs& outputs) {
      const Csr& csr = walk_.csr_;
      const int64_t count = bounds_[num_rows];
      FaultLog& faults = walk_.context_.faults();
      if (!stage_indices(csr.col, first_entry, count, csr.num_cols, faults, col_)) return false;
      expand_rows(csr, first_entry, first_entry + count, row_.data());
      for (int64_t head = 0; head < walk_.num_heads_; head += kPanelHeads) {
        const HeadWindow window{.first_row = first_row,
                                .num_rows = num_rows,
                                .first_entry = first_entry,
                                .num_entries = count,
                                .first_head = head,
                                .num_heads = lesser(kPanelHeads, walk_.num_heads_ - head),
                                .bounds = bounds_.data(),
                                .row = row_.data(),
                                .col = col_.data()};
        walk_.pass_.reduce(window, panels_, outputs);
      }
      return true;
    }

    Panels<Acc> panels_;
    StagedIndices col_;
    std::array<int64_t, kPanelEntries> row_{};  // past the entries, it holds rows staged earlier
    std::array<int32_t, kPanelEntries + 1> bounds_{};
    const HeadWalk& walk_;
    Acc* window_state_;
  };

  Context& context_;
  const Csr& csr_;
  const Pass& pass_;
  int64_t num_heads_;
  ReduceTasks tasks_;
};

}  // namespace fastsparse::cpu
