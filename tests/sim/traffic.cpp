// The kernels call AddressSanitizer before each access, and the linker sends those calls here.
#include "traffic.h"

#include <cstddef>
#include <utility>
#include <vector>

namespace sim {
namespace {

struct Range {
  uintptr_t begin;
  uintptr_t size;
};

std::vector<Range> watched;
int64_t traffic = 0;

void count(uintptr_t address, size_t bytes) {
  for (const Range& range : watched) {
    if (address - range.begin < range.size) {
      traffic += static_cast<int64_t>(bytes);
      return;
    }
  }
}

}  // namespace

void watch(const void* data, int64_t bytes) {
  watched.push_back({reinterpret_cast<uintptr_t>(data), static_cast<uintptr_t>(bytes)});
}

bool is_watching() {
  return !watched.empty();
}

int64_t take_traffic() {
  watched.clear();
  return std::exchange(traffic, 0);
}

}  // namespace sim

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
#define FS_COUNT(access, bytes)                                      \
  extern "C" void __real___asan_##access##bytes(uintptr_t address);  \
  extern "C" void __wrap___asan_##access##bytes(uintptr_t address) { \
    sim::count(address, bytes);                                      \
    __real___asan_##access##bytes(address);                          \
  }

#define FS_COUNT_EVERY_SIZE(access)                                            \
  FS_COUNT(access, 1)                                                          \
  FS_COUNT(access, 2)                                                          \
  FS_COUNT(access, 4)                                                          \
  FS_COUNT(access, 8)                                                          \
  FS_COUNT(access, 16)                                                         \
  extern "C" void __real___asan_##access##N(uintptr_t address, size_t bytes);  \
  extern "C" void __wrap___asan_##access##N(uintptr_t address, size_t bytes) { \
    sim::count(address, bytes);                                                \
    __real___asan_##access##N(address, bytes);                                 \
  }

FS_COUNT_EVERY_SIZE(load)
FS_COUNT_EVERY_SIZE(store)
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
