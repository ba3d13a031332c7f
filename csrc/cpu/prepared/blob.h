// A form as one block of memory, so that a tensor can own it. It is never saved.
#pragma once

#include "core/views.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// The length of each array of a form.
struct Counts {
  int64_t panels = 0;
  int64_t segments = 0;
  int64_t columns = 0;
  int64_t parts = 0;
  int64_t blocks = 0;
  int64_t block_columns = 0;
  int64_t runs = 0;
  int64_t slots = 0;
};

int64_t blob_bytes(const Counts& counts);

// Writes the header and the padding. The caller fills the arrays through `writable`.
Form create_blob(void* data, const Csr& csr, bool is_clustered, const Counts& counts);

template <class T>
T* writable(std::span<const T> array) {
  return const_cast<T*>(array.data());  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

}  // namespace fastsparse::cpu::prepared
