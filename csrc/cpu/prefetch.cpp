#include "cpu/prefetch.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace fastsparse::cpu {
namespace {

// The L1 of Zen 5 tracks over a hundred misses at once. Other processors' track about twenty.
bool has_deep_l1_queue() {
#ifdef __x86_64__
  constexpr unsigned kZen5Family = 0x1a;
  unsigned signature = 0;
  unsigned unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = ((signature >> 8) & 0xf) + ((signature >> 20) & 0xff);
  return __builtin_cpu_is("amd") && family >= kZen5Family;
#else
  return false;
#endif
}

}  // namespace

Prefetching prefetching_for(int64_t operand_bytes) {
  constexpr int64_t kSharedCacheBytes = int64_t{8} << 20;
  static const bool is_deep = has_deep_l1_queue();
  if (operand_bytes <= kPrivateCacheBytes) return {};
  if (operand_bytes <= kSharedCacheBytes) return {Prefetch::kToL1};
  // Where L1's queue is short, only L2 tracks enough misses to hide the latency of memory.
  return {is_deep ? Prefetch::kToL1 : Prefetch::kToL2, 128, true};
}

}  // namespace fastsparse::cpu
