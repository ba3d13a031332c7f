#pragma once

#include <cstdint>

#include "core/views.h"

namespace fastsparse {

// Uninitialised device memory, aligned to at least 64 bytes, that lasts until the operator returns.
class Scratch {
 public:
  virtual void* allocate_bytes(int64_t bytes) = 0;

  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(allocate_bytes(count * int64_t{sizeof(T)}));
  }

  // The narrowest array that holds `size` values up to `largest`. It is never null.
  IndexOutput allocate_indices(int64_t size, int64_t largest) {
    const bool is_64_bit = needs_64_bits(largest);
    return {allocate_bytes((size + 1) * (is_64_bit ? 8 : 4)), size, is_64_bit};
  }

 protected:
  ~Scratch() = default;
};

}  // namespace fastsparse
