#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/context.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {

// The two ways to find a key's bucket.
struct WholeKey {
  int64_t num_buckets;

  FS_INLINE static int64_t of(int64_t key) { return key; }
};

struct Digit {
  int64_t num_buckets;
  int shift;
  int64_t mask = INT64_MAX;

  FS_INLINE int64_t of(int64_t key) const { return (key >> shift) & mask; }
};

// One stable counting sort of keys by some of their bits. Each thread counts a chunk of the
// keys, and later hands out the destinations of the same chunk.
template <class Counter>
class CountingSort {
 public:
  CountingSort(Context& context, int64_t length, int64_t bound, int64_t most_buckets)
      : context_(context),
        length_(length),
        bound_(bound),
        num_chunks_(clamped<int64_t>(most_chunks(length, most_buckets), 1, context.num_threads())),
        stride_(most_buckets + kCacheLine),
        counters_(context.scratch().allocate<Counter>(num_chunks_ * stride_)) {}

  // For each window of keys, calls `open(first, count)`, and on the result `place(position, key,
  // destination)` for each key, some time after `prefetch` of about that destination.
  template <class Bucket, class Open>
  void sort(const IndexArray& keys, Bucket bucket, const IndexOutput& pointers, const Open& open) {
    for_each_chunk(keys, [&](const auto* data, int64_t begin, int64_t end, Counter* counts) {
      count(keys, data, begin, end, bucket, counts);
    });
    accumulate(bucket.num_buckets, pointers);
    const bool fits_cache = length_ * int64_t{sizeof(int64_t)} <= kPrivateCacheBytes;
    for_each_chunk(keys, [&](const auto* data, int64_t begin, int64_t end, Counter* next) {
      for (int64_t first = begin; first < end; first += kWindowEntries) {
        const int64_t last = lesser(first + kWindowEntries, end);
        const auto output = open(first, last - first);
        if (fits_cache || last + kDistance > length_) {
          place<false>(data, first, last, bucket, next, output);
        } else {
          place<true>(data, first, last, bucket, next, output);
        }
      }
    });
  }

 private:
  static constexpr int64_t kDistance = 16;

  // Every chunk has its own counters; together they stay within a few per key. Where a bucket is
  // shorter than a cache line, threads take the output's lines from each other, so one thread does
  // better while its own cache holds them.
  static int64_t most_chunks(int64_t length, int64_t num_buckets) {
    const bool shares_lines = length * int64_t{sizeof(int32_t)} / kCacheLine < num_buckets;
    const int64_t shortest = shares_lines ? 2 * Context::kGrain : Context::kGrain / 2;
    return lesser(length / shortest, 4 * length / (num_buckets + 1));
  }

  template <bool kPrefetches, class Key, class Bucket, class Output>
  static void place(const Key* data, int64_t first, int64_t last, const Bucket bucket,
                    Counter* next, const Output& output) {
    for (int64_t position = first; position < last; ++position) {
      if constexpr (kPrefetches) output.prefetch(next[bucket.of(data[position + kDistance])]);
      const int64_t key = data[position];
      output.place(position, key, next[bucket.of(key)]++);
    }
  }

  Counter* counters_of(int64_t chunk) const { return counters_ + chunk * stride_; }

  template <class Body>
  void for_each_chunk(const IndexArray& keys, const Body& body) {
    const int64_t step = ceil_div(length_, num_chunks_);
    context_.for_each_task(num_chunks_, [&](int64_t chunk, int /*worker*/) {
      keys.visit([&](const auto* data) {
        body(data, chunk * step, lesser(length_, (chunk + 1) * step), counters_of(chunk));
      });
    });
  }

  template <class Key, class Bucket>
  void count(const IndexArray& keys, const Key* data, int64_t begin, int64_t end,
             const Bucket bucket, Counter* counts) const {
    const int64_t bound = bound_;
    std::fill_n(counts, bucket.num_buckets, 0);
    for (int64_t position = begin; position < end; ++position) {
      if (!in_range(data[position], bound)) {
        checked_index(keys, position, bound, context_.faults());
        return;
      }
      ++counts[bucket.of(data[position])];
    }
  }

  // Turns the counts into each chunk's first destination in each bucket.
  void accumulate(int64_t num_buckets, const IndexOutput pointers) {
    const int64_t num_parts = context_.num_tasks_for(num_buckets * num_chunks_ / 4);
    const int64_t part_length = ceil_div(num_buckets, num_parts);
    const auto start_of = [&](int64_t part) { return lesser(part * part_length, num_buckets); };
    std::vector<int64_t> firsts(num_parts);
    context_.for_each_task(num_parts - 1, [&](int64_t part, int /*worker*/) {
      for (int64_t chunk = 0; chunk < num_chunks_; ++chunk) {
        const Counter* counts = counters_of(chunk);
        firsts[part + 1] += std::reduce(counts + start_of(part), counts + start_of(part + 1));
      }
    });
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    context_.for_each_task(num_parts, [&](int64_t part, int /*worker*/) {
      auto next = static_cast<Counter>(firsts[part]);
      for (int64_t first = start_of(part); first < start_of(part + 1); first += kWindowEntries) {
        const int64_t count = lesser(kWindowEntries, start_of(part + 1) - first);
        next = accumulate_window(first, count, next, pointers);
      }
    });
    if (pointers.wanted()) pointers.set(num_buckets, length_);
  }

  // The same for `count` buckets, of which the first starts at `next`. Returns where the last ends.
  // Only the scan in the middle does not vectorise.
  Counter accumulate_window(int64_t first, int64_t count, Counter next,
                            const IndexOutput& pointers) const {
    std::array<Counter, kWindowEntries> starts;
    std::copy_n(counters_of(0) + first, count, starts.begin());
    for (int64_t chunk = 1; chunk < num_chunks_; ++chunk) {
      const Counter* counts = counters_of(chunk) + first;
      for (int64_t i = 0; i < count; ++i) starts[i] += counts[i];
    }
    for (int64_t i = 0; i < count; ++i) next += std::exchange(starts[i], next);
    if (pointers.wanted()) {
      pointers.visit([&](auto* out) { std::copy_n(starts.begin(), count, out + first); });
    }
    for (int64_t chunk = 0; chunk < num_chunks_; ++chunk) {
      Counter* counts = counters_of(chunk) + first;
      for (int64_t i = 0; i < count; ++i) starts[i] += std::exchange(counts[i], starts[i]);
    }
    return next;
  }

  Context& context_;
  int64_t length_;
  int64_t bound_;
  int64_t num_chunks_;
  int64_t stride_;
  Counter* counters_;
};

// Calls visitor(sort) with a CountingSort whose counters are as narrow as `length` allows.
template <class Visitor>
void with_counting_sort(Context& context, int64_t length, int64_t bound, int64_t most_buckets,
                        const Visitor& visitor) {
  if (needs_64_bits(length)) {
    visitor(CountingSort<int64_t>(context, length, bound, most_buckets));
  } else {
    visitor(CountingSort<int32_t>(context, length, bound, most_buckets));
  }
}

}  // namespace fastsparse::cpu
