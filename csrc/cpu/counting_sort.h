#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/context.h"
#include "cpu/staging.h"

namespace fastsparse::cpu {

// One stable counting sort of checked keys by some of their bits. Each thread counts a chunk of the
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
            lesser(length / (Context::kGrain / 8), 4 * length / (most_buckets + 1)), 1,
            context.num_threads())),
        stride_(most_buckets + kCacheLine),
        counters_(context.scratch().allocate<Counter>(num_chunks_ * stride_)) {}

  // Calls place(first, count, keys, destinations) for every window of keys.
  template <class Place>
  void sort(const IndexArray& keys, Digit digit, const IndexOutput& pointers, const Place& place) {
    count(keys, digit);
    accumulate(digit.num_buckets, pointers);
    for_each_window(keys, [&](Counter* next, int64_t first, int64_t count, const int64_t* staged) {
      const Digit local = digit;
      std::array<int64_t, kWindowEntries + kLookahead> destinations;
      for (int64_t i = 0; i < count; ++i) {
        prefetch(next + bucket(staged[i + kLookahead], local));
        destinations[i] = next[bucket(staged[i], local)]++;
      }
      std::fill_n(destinations.begin() + count, kLookahead, 0);
      place(first, count, staged, destinations.data());
    });
  }

 private:
  static int64_t bucket(int64_t key, const Digit& digit) {
    return (key >> digit.shift) & digit.mask;
  }

  Counter* counters_of(int64_t chunk) const { return counters_ + chunk * stride_; }

  template <class Body>
  void for_each_window(const IndexArray& keys, const Body& body, int64_t counters_to_clear = 0) {
    const int64_t chunk_length = ceil_div(length_, num_chunks_);
    context_.for_each_task(num_chunks_, [&](int64_t chunk, int /*worker*/) {
      std::fill_n(counters_of(chunk), counters_to_clear, 0);
      StagedIndices staged;
      const int64_t end = lesser(length_, (chunk + 1) * chunk_length);
      for (int64_t first = chunk * chunk_length; first < end; first += kWindowEntries) {
        const int64_t count = lesser(kWindowEntries, end - first);
        if (!stage_indices(keys, first, count, bound_, context_.faults(), staged)) return;
        body(counters_of(chunk), first, count, staged.data());
      }
    });
  }

  void count(const IndexArray& keys, Digit digit) {
    const auto count_window = [digit](Counter* counts, int64_t, int64_t count,
                                      const int64_t* staged) {
      const Digit local = digit;
      for (int64_t i = 0; i < count; ++i) {
        prefetch(counts + bucket(staged[i + kLookahead], local));
        ++counts[bucket(staged[i], local)];
      }
    };
    for_each_window(keys, count_window, digit.num_buckets);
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

// out[destinations[i]] = value_of(i)
template <class ValueOf>
void place_window(const IndexOutput& output, int64_t count, const int64_t* destinations,
                  const ValueOf& value_of) {
  output.visit([&]<class Index>(Index* out) {
    for (int64_t i = 0; i < count; ++i) {
      prefetch(out + destinations[i + kLookahead]);
      out[destinations[i]] = static_cast<Index>(value_of(i));
    }
  });
}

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
