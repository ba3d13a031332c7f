// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <algorithm>
#include <numeric>

#include "workspace.h"

namespace simulated_cub {

template <class T>
struct DoubleBuffer {
  T* buffers[2];
  int selector = 0;

  DoubleBuffer(T* current, T* alternate) : buffers{current, alternate} {}
  T* Current() const { return buffers[selector]; }
  T* Alternate() const { return buffers[1 - selector]; }
};

struct DeviceRadixSort {
  // Like CUB, it ignores the other bits, and ends in either buffer after a pass per byte.
  template <class Word>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, DoubleBuffer<Word>& keys,
                               DoubleBuffer<Word>& values, Word count, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    if (end_bit > static_cast<int>(8 * sizeof(Word))) return cudaErrorUnknown;
    const auto sort = [=](DoubleBuffer<Word> keys, DoubleBuffer<Word> values) {
      for (int bit = begin_bit; bit < end_bit; bit += 8) {
        const Word mask = (Word{1} << std::min(8, end_bit - bit)) - 1;
        const auto digit = [&](Word position) { return keys.Current()[position] >> bit & mask; };
        std::vector<Word> next(mask + 2);
        for (Word i = 0; i < count; ++i) ++next[digit(i) + 1];
        std::partial_sum(next.begin(), next.end(), next.begin());
        for (Word i = 0; i < count; ++i) {
          const Word target = next[digit(i)]++;
          keys.Alternate()[target] = keys.Current()[i];
          values.Alternate()[target] = values.Current()[i];
        }
        keys.selector ^= 1;
        values.selector ^= 1;
      }
    };
    // As for a large input: two fills and two kernels for the histogram, and one of each per pass.
    const int passes = (end_bit - begin_bit + 7) / 8;
    const cudaError_t status =
        with_workspace(workspace, bytes, 1 + count / 16, stream,
                       {keys.Current(), keys.Alternate(), values.Current(), values.Alternate()},
                       4 + 2 * passes, [=] { sort(keys, values); });
    if (workspace != nullptr) {
      keys.selector ^= passes % 2;
      values.selector ^= passes % 2;
    }
    return status;
  }
};

}  // namespace simulated_cub
// NOLINTEND(readability-identifier-naming)
