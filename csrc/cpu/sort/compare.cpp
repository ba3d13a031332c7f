#include "cpu/sort/compare.h"

#include <atomic>
#include <cstddef>
#include <cstring>

namespace fastsparse::cpu {
namespace {

template <class Predicate>
bool holds_for_every_range(Context& context, int64_t size, const Predicate& holds) {
  std::atomic<bool> result = true;
  context.for_each_range(size, 1, [&](int64_t begin, int64_t end) {
    if (result && !holds(begin, end)) result = false;
  });
  return result;
}

}  // namespace

bool same_bytes(Context& context, const void* a, const void* b, int64_t size) {
  constexpr int64_t kWord = 8;
  const auto* left = static_cast<const std::byte*>(a);
  const auto* right = static_cast<const std::byte*>(b);
  return holds_for_every_range(context, ceil_div(size, kWord), [=](int64_t begin, int64_t end) {
    const int64_t first = begin * kWord;
    return std::memcmp(left + first, right + first, lesser(end * kWord, size) - first) == 0;
  });
}

bool same_indices(Context& context, const IndexArray& a, const IndexArray& b) {
  if (a.is_64_bit == b.is_64_bit) {
    return same_bytes(context, a.data, b.data, a.size * (a.is_64_bit ? 8 : 4));
  }
  const auto* wide = static_cast<const int64_t*>(a.is_64_bit ? a.data : b.data);
  const auto* narrow = static_cast<const int32_t*>(a.is_64_bit ? b.data : a.data);
  return holds_for_every_range(context, a.size, [=](int64_t begin, int64_t end) {
    int64_t differences = 0;
    for (int64_t i = begin; i < end; ++i) differences |= wide[i] ^ narrow[i];
    return differences == 0;
  });
}

}  // namespace fastsparse::cpu
