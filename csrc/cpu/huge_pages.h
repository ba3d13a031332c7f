#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fastsparse::cpu {

// Faulting in a large fresh output 4 KiB at a time can cost more than computing it. The advice is
// free to fail: the memory then simply keeps its small pages.
inline void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef __linux__
  constexpr int64_t kHugePage = int64_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kHugePage);
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

}  // namespace fastsparse::cpu
