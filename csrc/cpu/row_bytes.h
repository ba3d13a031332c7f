#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/inline.h"

namespace fastsparse::cpu {

// Copies rows of a size that is known when compiling if it is small, since a call to memcpy would
// cost more than the copy. kFixed is 0 for any other size.
template <int64_t kFixed>
struct RowBytes {
  int64_t variable;

  FS_INLINE int64_t size() const { return kFixed > 0 ? kFixed : variable; }

  FS_INLINE void copy(void* to, const void* from) const {
    if (size() > 0) std::memcpy(to, from, size());
  }

  FS_INLINE void copy(void* to, int64_t to_row, const void* from, int64_t from_row) const {
    copy(static_cast<std::byte*>(to) + to_row * size(),
         static_cast<const std::byte*>(from) + from_row * size());
  }
};

template <class Visitor>
decltype(auto) visit_row_bytes(int64_t bytes, const Visitor& visitor) {
  switch (bytes) {
    case 2:
      return visitor(RowBytes<2>{});
    case 4:
      return visitor(RowBytes<4>{});
    case 8:
      return visitor(RowBytes<8>{});
    case 16:
      return visitor(RowBytes<16>{});
    case 32:
      return visitor(RowBytes<32>{});
    default:
      return visitor(RowBytes<0>{bytes});
  }
}

}  // namespace fastsparse::cpu
