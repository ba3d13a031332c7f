// How every kernel cuts long rows, so that a hub is shared among threads.
//
// A slot stands at each multiple of the piece length among the entries, so a longer row holds at
// least one. Each slot reduces its piece of such a row to a state, and the row's states are then
// joined in the order of their slots. The cuts depend on the number of entries alone: they need no
// look at the pointers, and no result depends on the number of threads.
#pragma once

#include <bit>

#include "core/checked.h"

namespace fastsparse {

class LongRows {
 public:
  LongRows() = default;

  // Pieces grow past `shortest_piece` where more than `most_slots` would need too much scratch.
  LongRows(int64_t num_entries, int64_t shortest_piece, int64_t most_slots) {
    const auto length =
        static_cast<uint64_t>(greater(shortest_piece, ceil_div(num_entries, most_slots)));
    log_piece_length_ = lesser(static_cast<int>(std::bit_width(length - 1)), kLogLongestPiece);
    if (num_entries > piece_length()) num_slots_ = slot_from(num_entries);
  }

  // Cuts only the rows that a kernel could not count.
  static LongRows uncut(int64_t num_entries) {
    return {num_entries, int64_t{1} << kLogLongestPiece, 1};
  }

  FS_INLINE int64_t piece_length() const { return int64_t{1} << log_piece_length_; }
  FS_INLINE int64_t num_slots() const { return num_slots_; }
  FS_INLINE bool is_long(Span row) const { return row.size() > piece_length(); }
  FS_INLINE int64_t entry_at(int64_t slot) const { return slot << log_piece_length_; }

  // The entries from `slot` to the next, and for a row's first slot also those before it. Empty
  // unless the row is long and holds the slot.
  FS_INLINE Span piece_of(Span row, int64_t slot) const {
    const int64_t start = entry_at(slot);
    if (!is_long(row) || start < row.begin || start >= row.end) return {};
    return {slot == slot_from(row.begin) ? row.begin : start,
            lesser(start + piece_length(), row.end)};
  }

  // The slots whose states make up a long row.
  FS_INLINE Span slots_of(Span row) const {
    return {slot_from(row.begin), lesser(slot_from(row.end), num_slots_)};
  }

 private:
  static constexpr int kLogLongestPiece = 29;  // kernels count a first piece, up to double, in int

  FS_INLINE int64_t slot_from(int64_t entry) const {
    return (entry + piece_length() - 1) >> log_piece_length_;
  }

  int log_piece_length_ = 0;
  int64_t num_slots_ = 0;
};

}  // namespace fastsparse
