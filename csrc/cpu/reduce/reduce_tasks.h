#pragma once

#include <vector>

#include "core/long_rows.h"
#include "cpu/context.h"
#include "cpu/row_tasks.h"

namespace fastsparse::cpu {

// The tasks of a reduction over each row: the pieces of the long rows, and runs of the other rows.
class ReduceTasks {
 public:
  // Its caller keeps a state under `number`, which lies in [0, num_pieces()).
  struct Piece {
    int64_t number;
    int64_t row;
    Span entries;
  };

  ReduceTasks(Context& context, const Csr& csr, int64_t work)
      : csr_(csr),
        long_rows_(csr.num_entries, kShortestPiece, kMostPieces),
        runs_(csr, context.num_tasks_for(work)) {
    for (int64_t slot = 0; slot < long_rows_.num_slots() && csr.num_rows > 0; ++slot) {
      const int64_t row = row_of_entry(csr, long_rows_.entry_at(slot));
      const Span entries = long_rows_.piece_of(checked_span(csr, row, context.faults()), slot);
      if (entries.size() > 0) pieces_.push_back({num_pieces(), row, entries});
    }
  }

  int64_t size() const { return num_pieces() + runs_.size(); }
  int64_t num_pieces() const { return std::ssize(pieces_); }
  bool is_long(Span row) const { return long_rows_.is_long(row); }

  // Calls reduce_piece(piece), or reduce_rows(begin, end), which has to leave out the long ones.
  template <class ReducePiece, class ReduceRows>
  void run(int64_t task, const ReducePiece& reduce_piece, const ReduceRows& reduce_rows) const {
    if (task < num_pieces()) {
      reduce_piece(pieces_[task]);
    } else {
      reduce_rows(runs_.begin_of(task - num_pieces()), runs_.end_of(task - num_pieces()));
    }
  }

  // Once every task has run and the pointers have proved sound, calls merge(total, part) on the
  // numbers of each long row's pieces, and then store(total, row).
  template <class Merge, class Store>
  void join(const Merge& merge, const Store& store) const {
    for (int64_t first = 0, count = 0; first < num_pieces(); first += count) {
      const int64_t row = pieces_[first].row;
      count = long_rows_.slots_of({csr_.rowptr[row], csr_.rowptr[row + 1]}).size();
      for (int64_t part = first + 1; part < first + count; ++part) merge(first, part);
      store(first, row);
    }
  }

 private:
  static constexpr int64_t kShortestPiece = 4096;
  static constexpr int64_t kMostPieces = 512;

  const Csr& csr_;
  LongRows long_rows_;
  RowTasks runs_;
  std::vector<Piece> pieces_;
};

}  // namespace fastsparse::cpu
