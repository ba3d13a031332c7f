#include "cpu/memory_limit.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "core/arithmetic.h"

namespace fastsparse::cpu {
namespace {

// The number at this place in a short file, or 0 if there is none.
int64_t number_in(const char* path, int place) {
  char text[256] = {};
  std::FILE* file = std::fopen(path, "r");
  if (file == nullptr) return 0;
  const bool has_text = std::fgets(text, sizeof(text), file) != nullptr;
  if (std::fclose(file) != 0 || !has_text) return 0;
  char* rest = text;
  int64_t number = 0;
  for (int i = 0; i <= place; ++i) number = std::strtoll(rest, &rest, 10);
  return number;
}

int64_t installed_bytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  // A container's share, under either version of cgroups.
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (const int64_t share = number_in(path, 0); share > 0) bytes = lesser(bytes, share);
  }
  return bytes;
}

// `place` is where /proc/self/statm has the pages that count towards the limit.
int64_t bytes_left_under(decltype(RLIMIT_AS) resource, int place) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= INT64_MAX) return INT64_MAX;
  const int64_t used = number_in("/proc/self/statm", place) * sysconf(_SC_PAGESIZE);
  return greater<int64_t>(static_cast<int64_t>(limit.rlim_cur) - used, 0);
}

}  // namespace

int64_t most_items(int64_t item_bytes) {
  static const int64_t bytes = installed_bytes();
  return bytes / item_bytes;
}

int64_t most_new_items(int64_t item_bytes) {
  const int64_t left = lesser(bytes_left_under(RLIMIT_AS, 0), bytes_left_under(RLIMIT_DATA, 5));
  return lesser(most_items(item_bytes), left / item_bytes);
}

}  // namespace fastsparse::cpu
