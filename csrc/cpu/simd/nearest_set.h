// The nearest points that one query has met so far.
//
// A heap would mispredict a branch or more for each point. Here candidates are appended by whole
// vectors, and now and then sorted by counting, for each, how many others precede it.
#pragma once

#include "core/problems/periodic.h"
#include "cpu/simd/point_lanes.h"

namespace fastsparse::cpu::FS_ISA {

// Counting takes quadratic time.
inline constexpr int64_t kMostCounted = 512;

// Writes distinct indices in ascending order. `from` has room for two more vectors.
FS_INLINE void write_ascending(int32_t* from, int64_t count, int32_t* to) {
  using Lanes = PointLanes<float>;
  using Integers = Lanes::Integers;
  constexpr int kStep = 2 * Lanes::kCount;
  if (count > 2 * kMostCounted) {
    __builtin_memcpy(to, from, count * sizeof(int32_t));
    return sort_indices(to, count);
  }
  int32_t ranks[2 * kMostCounted];
  for (int64_t first = 0; first < count; first += kStep) {
    const Integers own[2] = {Lanes::indices(from + first),
                             Lanes::indices(from + first + Lanes::kCount)};
    Integers below[2] = {};
    for (int64_t other = 0; other < count; ++other) {
      below[0] -= from[other] < own[0];
      below[1] -= from[other] < own[1];
    }
    __builtin_memcpy(ranks + first, &below[0], sizeof(Integers));
    __builtin_memcpy(ranks + first + Lanes::kCount, &below[1], sizeof(Integers));
  }
  for (int64_t i = 0; i < count; ++i) to[ranks[i]] = from[i];
}

template <class Real>
class NearestSet {
 public:
  using Lanes = PointLanes<Real>;
  using Integer = LaneInteger<Real>;
  using Integers = typename Lanes::Integers;
  using Values = typename Lanes::Values;

  NearestSet() = default;

  // `slot` is below kScanQueries.
  FS_INLINE NearestSet(const SearchRun<Real>& run, int64_t slot)
      : run_(&run),
        bits_(run.arrays + 2 * (slot + 1) * candidate_stride(run.most)),
        indices_(bits_ + candidate_stride(run.most)) {}

  // Only what precedes `bound` will be taken.
  FS_INLINE void start(int64_t query, Candidate<Real> bound) {
    query_ = query;
    own_ = Integers{} + run_->problem->skipped(query);
    count_ = 0;
    is_as_offered_ = true;
    set_bound(bit_cast<Integer>(bound.distance), bound.index);
  }

  FS_INLINE bool is_full() const { return count_ >= run_->most; }

  FS_INLINE Integers admits(Values distances, Integers indices) const {
    return Lanes::precede(Integers(distances), indices, bound_bits_, bound_index_);
  }

  FS_INLINE void offer(Values distances, Integers indices) {
    unsigned chosen = lane_bits(admits(distances, indices) & (indices != own_));
    if constexpr (std::is_same_v<Real, double>) {
      const ImageCutoff& cutoff = run_->problem->cutoff;
      if ((chosen & lane_bits(distances > cutoff.surely_inside)) != 0) [[unlikely]] {
        chosen = those_inside(cutoff, query_, indices, chosen);
      }
    }
    store_selected(bits_ + count_, Integers(distances), chosen);
    store_selected(indices_ + count_, indices, chosen);
    count_ += count_of(chosen);
  }

  // After at most a leaf of offers.
  FS_INLINE void make_room() {
    if (count_ > candidate_capacity(run_->most)) [[unlikely]] {
      tighten();
    }
  }

  FS_INLINE void tighten() {
    sort_nearest(*run_, bits_, indices_, count_);
    is_as_offered_ = false;
    if (!is_full()) return;
    count_ = run_->most;
    set_bound(bits_[count_ - 1], indices_[count_ - 1]);
  }

  // The distance of the last neighbour if that is known, and otherwise an upper bound.
  FS_INLINE Real bound() const { return bit_cast<Real>(Integer{bound_bits_[0]}); }

  FS_INLINE bool finish(bool offers_ascend) {
    const bool by_index = run_->problem->by_index;
    if (!by_index || count_ > run_->most) tighten();
    int32_t* list = add_list(*run_->lists, query_, count_);
    if (list == nullptr) return false;
    const bool is_ordered = !by_index || (offers_ascend && is_as_offered_);
    auto* narrow = is_ordered ? list : reinterpret_cast<int32_t*>(run_->spare);
    for (int64_t i = 0; i < count_; ++i) narrow[i] = static_cast<int32_t>(indices_[i]);
    if (!is_ordered) write_ascending(narrow, count_, list);
    return true;
  }

 private:
  FS_INLINE void set_bound(Integer bits, Integer index) {
    bound_bits_ = Integers{} + bits;
    bound_index_ = Integers{} + index;
  }

  [[gnu::noinline]] static unsigned those_inside(const ImageCutoff& cutoff, int64_t query,
                                                 Integers indices, unsigned chosen) {
    for (unsigned left = chosen; left != 0; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      if (!is_inside(cutoff, query, indices[lane])) chosen ^= 1U << lane;
    }
    return chosen;
  }

  // Brings the `most` nearest to the front, in order.
  [[gnu::noinline]] static void sort_nearest(const SearchRun<Real>& run, Integer* bits,
                                             Integer* indices, int64_t count) {
    const int64_t kept = lesser(count, run.most);
    if (count > kMostCounted) {
      for (int64_t i = 0; i < count; ++i) {
        run.spare[i] = {bit_cast<Real>(bits[i]), static_cast<int32_t>(indices[i])};
      }
      sort_least(run.spare, count, kept);
      for (int64_t i = 0; i < kept; ++i) {
        bits[i] = bit_cast<Integer>(run.spare[i].distance);
        indices[i] = run.spare[i].index;
      }
      return;
    }
    // Equal distances are rare, and show as ranks that fall short of a permutation's sum.
    Integer ranks[kMostCounted];
    if (count_ranks<false>(bits, indices, count, ranks) != count * (count - 1) / 2) {
      count_ranks<true>(bits, indices, count, ranks);
    }
    Integer* sorted_bits = run.arrays;
    Integer* sorted_indices = run.arrays + candidate_stride(run.most);
    for (int64_t i = 0; i < count; ++i) {
      sorted_bits[ranks[i]] = bits[i];
      sorted_indices[ranks[i]] = indices[i];
    }
    __builtin_memcpy(bits, sorted_bits, kept * sizeof(Integer));
    __builtin_memcpy(indices, sorted_indices, kept * sizeof(Integer));
  }

  template <bool kBreaksTies>
  FS_INLINE static int64_t count_ranks(const Integer* bits, const Integer* indices, int64_t count,
                                       Integer* ranks) {
    constexpr int kLanes = Lanes::kCount;
    Integers total{};
    for (int64_t first = 0; first < count; first += int64_t{2} * kLanes) {
      Integers own_bits[2];
      Integers own_indices[2];
      Integers below[2] = {};
      FS_UNROLL
      for (int64_t i = 0; i < 2; ++i) {
        own_bits[i] = Lanes::template load<Integers>(bits + first + i * kLanes);
        own_indices[i] = Lanes::template load<Integers>(indices + first + i * kLanes);
        // Lanes past the end hold anything. At distance zero they count nothing.
        const auto left = static_cast<Integer>(count - first - i * kLanes);
        own_bits[i] &= Lanes::Reals::lane_numbers() < left;
      }
      for (int64_t other = 0; other < count; ++other) {
        FS_UNROLL
        for (int i = 0; i < 2; ++i) {
          below[i] -= kBreaksTies
                          ? Lanes::precede(Integers{} + bits[other], Integers{} + indices[other],
                                           own_bits[i], own_indices[i])
                          : bits[other] < own_bits[i];
        }
      }
      __builtin_memcpy(ranks + first, &below[0], sizeof(Integers));
      __builtin_memcpy(ranks + first + kLanes, &below[1], sizeof(Integers));
      total += below[0] + below[1];
    }
    return across_lanes(total, [](Integers a, Integers b) { return a + b; })[0];
  }

  Integers bound_bits_;
  Integers bound_index_;
  Integers own_;
  const SearchRun<Real>* run_;
  Integer* bits_;
  Integer* indices_;
  int64_t count_;
  int64_t query_;
  bool is_as_offered_;
};

}  // namespace fastsparse::cpu::FS_ISA
