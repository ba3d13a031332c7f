#pragma once

#include "core/checked.h"
#include "core/random.h"

namespace fastsparse {

// Draws entries without replacement from the row of each start, as many as its part of `out` holds.
// What a short or faulty row cannot fill is zero.
struct SampleEntries {
  Csr rows;
  IndexArray start;
  Csr samples;                    // a row for each start
  const int64_t* seed = nullptr;  // device memory
  int64_t* out = nullptr;

  FS_INLINE int64_t size() const { return start.size; }

  template <class Faults>
  FS_INLINE void compute(int64_t item, Faults& faults) const {
    const Span part = checked_span(samples, item, faults);
    const int64_t row = checked_index(start, item, rows.num_rows, faults);
    const Span entries = row == kNoIndex ? Span{} : checked_span(rows, row, faults);
    const int64_t count = lesser(part.size(), entries.size());
    Random random(*seed, item);
    if (count > 0 && count / 8 < entries.size() / count) {
      draw_few(entries, count, random, out + part.begin);
    } else {
      draw_many(entries, count, random, out + part.begin);
    }
    for (int64_t i = part.begin + count; i < part.end; ++i) out[i] = 0;
  }

 private:
  // Floyd's algorithm, whose time does not depend on the row's length.
  static FS_INLINE void draw_few(Span entries, int64_t count, Random& random, int64_t* drawn) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t newest = entries.end - count + i;
      const int64_t entry = entries.begin + random.below(newest - entries.begin + 1);
      bool is_taken = false;
      for (int64_t j = 0; j < i; ++j) is_taken |= drawn[j] == entry;
      drawn[i] = is_taken ? newest : entry;
    }
  }

  // Selection sampling: one pass over the row.
  static FS_INLINE void draw_many(Span entries, int64_t count, Random& random, int64_t* drawn) {
    for (int64_t entry = entries.begin, i = 0; i < count; ++entry) {
      drawn[i] = entry;
      i += random.below(entries.end - entry) < count - i ? 1 : 0;
    }
  }
};

}  // namespace fastsparse
