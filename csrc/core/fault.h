// What a kernel records when it meets a bad index. Kernels never throw or trap.
#pragma once

#include <cstdint>
#include <string>

#include "core/error.h"

namespace fastsparse {

struct Fault {
  enum class Kind : uint8_t {
    kIndex,      // an index outside [lowest, highest]
    kPointer,    // a pointer that decreases, overruns, or misses an end of the entries
    kUnsorted,   // an index below its predecessor, which is `lowest`
    kNotFinite,  // a NaN or an infinity, in the row at `position`
    kSingular,   // a cell whose periodic vectors are not independent
    kFarAway,    // a position too many cells from the origin for a shift
    kBadGrid,    // an axis that has no positive size, or too many cells
    kOffGrid,    // a point in no cell of a grid, along the axis `value`
    kLoneBatch,  // an example other than 0, where the other side of a search has no batch
    kBadWeight,  // a weight that is no probability, even in proportion
    kEdited,     // an index that differs from the copy of it, which holds `lowest`
    kUntimely,   // a sampled entry that is later than its seed
  };

  Kind kind;
  const char* argument;
  int64_t position;
  int64_t value;
  int64_t lowest;
  int64_t highest;
};

inline std::string describe(const Fault& fault) {
  const std::string item = std::string(fault.argument) + "[" + std::to_string(fault.position) + "]";
  switch (fault.kind) {
    case Fault::Kind::kNotFinite:
      return item + " holds NaN or an infinity, but it must be finite";
    case Fault::Kind::kSingular:
      return item + " is singular, but its periodic vectors must be linearly independent";
    case Fault::Kind::kFarAway:
      return item + " lies 2^28 or more cells from the origin, which is too far for a shift";
    case Fault::Kind::kBadGrid:
      return item + " must be positive, and leave fewer than 2^62 cells between a finite start " +
             "and end";
    case Fault::Kind::kOffGrid:
      return item + " lies outside the grid along axis " + std::to_string(fault.value) +
             "; widen start and end, leave them out, or clamp the points";
    case Fault::Kind::kLoneBatch:
      return item + " is " + std::to_string(fault.value) +
             ", but the other side has no batch; give a batch, or pointers, for both x and y";
    case Fault::Kind::kBadWeight:
      return item + " must be finite and at least 0, as must the sum of its row";
    case Fault::Kind::kUntimely:
      return item +
             " is later than an entry after it, but each node's neighbours must be sorted by time";
    default:
      break;
  }
  const std::string lowest = std::to_string(fault.lowest);
  const std::string range = "[" + lowest + ", " + std::to_string(fault.highest) + "]";
  const std::string found = item + " is " + std::to_string(fault.value);
  if (fault.kind == Fault::Kind::kEdited) {
    return found + ", but it was " + lowest + " and no version counts the edit; on a GPU, edit " +
           "indices with torch's own operators, or call the matrix's clear_cache_() afterwards";
  }
  if (fault.kind == Fault::Kind::kUnsorted) {
    return found + " after " + lowest + ", but it must be sorted in ascending order";
  }
  if (fault.kind == Fault::Kind::kPointer) {
    return found +
           (fault.lowest == fault.highest ? ", but it must be " + lowest
                                          : ", outside the valid range " + range) +
           " (pointers never decrease and stay within the entries)";
  }
  return found + (fault.highest < fault.lowest ? ", but the axis it indexes is empty"
                                               : ", outside the valid range " + range);
}

[[noreturn]] inline void raise(const std::string& operator_name, const Fault& fault) {
  raise(fault.kind == Fault::Kind::kIndex ? ErrorKind::kIndex : ErrorKind::kValue, operator_name,
        describe(fault));
}

}  // namespace fastsparse
