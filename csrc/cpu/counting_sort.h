#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/context.h"
#include "cpu/staging.h"

namespace fastsparse::cpu {

// One stable counting sort of keys by some of their bits. Each thread counts a chunk of the
// keys, and later hands out the destinations of the same chunk.
template <class Counter>
class CountingSort {
 public:
  // The bucket of a key is (key >> shift) & mask.
  struct Digit {
    int64_t num_buckets;
    int shift = 0;
    int64_t mask = INT64_MAX;
  };

  CountingSort(Context& context, int64_t length, int64_t bound, int64_t most_buckets)
      : context_(context),
        length_(length),
        bound_(bound),
        // Every chunk has its own counters; together they stay within a few per key.
        num_chunks_(clamped<int64_t>(
            lesser(length / (Context::kGrain / 2), 4 * length / (most_buckets + 1)), 1,
            context.num_threads())),
        stride_(most_buckets + kCacheLine),
        counters_(context.scratch().allocate<Counter>(num_chunks_ * stride_)) {}

  // For each window of keys, calls `open(first, count)`, and on the result `place(position, key,
  // destination)` for each key, some time after `prefetch` of about that destination.
  template <class Open>
  void sort(const IndexArray& keys, Digit digit, const IndexOutput& pointers, const Open& open) {
    for_each_chunk(keys, [&](const auto* data, int64_t begin, int64_t end, Counter* counts) {
      count(keys, data, begin, end, digit, counts);
    });
    accumulate(digit.num_buckets, pointers);
    for_each_chunk(keys, [&](const auto* data, int64_t begin, int64_t end, Counter* next) {
      const Digit local = digit;
      for (int64_t first = begin; first < end; first += kWindowEntries) {
        const int64_t last = lesser(first + kWindowEntries, end);
        const int64_t distance = lesser<int64_t>(16, length_ - last);
        const auto output = open(first, last - first);
        for (int64_t position = first; position < last; ++position) {
          output.prefetch(next[bucket(data[position + distance], local)]);
          output.place(position, data[position], next[bucket(data[position], local)]++);
        }
      }
    });
  }

 private:
  static int64_t bucket(int64_t key, const Digit& digit) {
    return (key >> digit.shift) & digit.mask;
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

  template <class Key>
  void count(const IndexArray& keys, const Key* data, int64_t begin, int64_t end, Digit digit,
             Counter* counts) const {
    const int64_t bound = bound_;
    std::fill_n(counts, digit.num_buckets, 0);
    for (int64_t position = begin; position < end; ++position) {
      if (!in_range(data[position], bound)) {
        checked_index(keys, position, bound, context_.faults());
        return;
      }
      ++counts[bucket(data[position], digit)];
    }
  }

  // Turns the counts into each chunk's first destination in each bucket.
  void accumulate(int64_t num_buckets, const IndexOutput pointers) {
    const int64_t num_parts = context_.num_tasks_for(num_buckets * num_chunks_);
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
      const int64_t end = start_of(part + 1);
      const int64_t stride = stride_;
      Counter* const last = counters_of(num_chunks_ - 1);
      auto next = static_cast<Counter>(firsts[part]);
      for (int64_t index = start_of(part); index < end; ++index) {
        if (pointers.wanted()) pointers.set(index, next);
        for (int64_t offset = (1 - num_chunks_) * stride; offset <= 0; offset += stride) {
          next += std::exchange(last[offset + index], next);
        }
      }
    });
    if (pointers.wanted()) pointers.set(num_buckets, length_);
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
