// Cooperation within a warp.
//
// Everything here names all 32 lanes, so the whole warp must call it together. Teams with less work
// than their neighbours idle through the loop instead of leaving it. They would wait anyway, and a
// constant mask compiles to a bare instruction where a computed one serialises the teams.
#pragma once

#include <cstdint>

#include "cuda/launch.cuh"

namespace fastsparse::cuda {

inline constexpr int kLogWarpSize = 5;

FS_DEVICE int lane_index() {
  return static_cast<int>(threadIdx.x % kWarpSize);
}

FS_DEVICE bool any_in_warp(bool condition) {
  return __any_sync(kAllLanes, condition) != 0;
}

// A set of lanes, as one bit each.
struct Lanes {
  unsigned bits;

  FS_DEVICE bool any() const { return bits != 0; }
  FS_DEVICE int count() const { return __popc(bits); }
  FS_DEVICE int count_below(int lane) const { return __popc(bits & ((1U << lane) - 1)); }
  FS_DEVICE int first() const { return __ffs(static_cast<int>(bits)) - 1; }
};

FS_DEVICE Lanes lanes_where(bool condition) {
  return {__ballot_sync(kAllLanes, condition)};
}

// Moves a value of any plain type between lanes, one 32-bit word at a time.
template <class T, class Shuffle>
FS_DEVICE T shuffle_words(const T& value, Shuffle shuffle) {
  constexpr size_t kWordBytes = 4;
  struct Boxed {
    T value;
  };
  struct Words {
    unsigned word[sizeof(Boxed) / kWordBytes];
  };
  auto words = bit_cast<Words>(Boxed{value});
#pragma unroll
  for (unsigned& word : words.word) word = shuffle(word);
  return bit_cast<Boxed>(words).value;
}

// The value held by the lane whose number differs from this one's in the bits of `distance`.
template <class T>
FS_DEVICE T exchange(const T& value, int distance) {
  return shuffle_words(value,
                       [&](unsigned word) { return __shfl_xor_sync(kAllLanes, word, distance); });
}

// Short of registers, ptxas recomputes a cheap value at each use, even in the innermost loop. It
// cannot recompute a shuffle.
template <class T>
FS_DEVICE T kept_in_register(const T& value) {
  return exchange(value, 0);
}

// A warp cut into aligned runs of 2^log_size lanes, seen from the calling lane.
struct Team {
  int log_size = kLogWarpSize;

  FS_INLINE int size() const { return 1 << log_size; }
  FS_INLINE int per_warp() const { return kWarpSize >> log_size; }

  FS_DEVICE int index_in_warp() const { return lane_index() >> log_size; }
  FS_DEVICE int rank() const { return lane_index() & (size() - 1); }

  FS_DEVICE bool any(bool condition) const {
    const unsigned from_first = lanes_where(condition).bits >> (lane_index() - rank());
    return from_first << (kWarpSize - size()) != 0;
  }

  // The value held by the team's lane of that rank, which wraps around.
  template <class T>
  FS_DEVICE T from(int source_rank, const T& value) const {
    return shuffle_words(
        value, [&](unsigned word) { return __shfl_sync(kAllLanes, word, source_rank, size()); });
  }
};

}  // namespace fastsparse::cuda
