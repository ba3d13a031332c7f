#include "cpu/sampling/picker.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace fastsparse::cpu {

void Picker::pick(Span span, int64_t fanout, bool replace, Ids& picked) {
  const size_t before = picked.size();
  picked.resize(before + num_picks(span.size(), fanout, replace));
  if (!replace && fanout >= 0) reserve(span.size(), false);
  fill(span, fanout, replace, picked.data() + before);
}

void Picker::reserve(int64_t size, bool is_weighted) {
  if (std::ssize(taken_) < size) taken_.resize(size);
  if (is_weighted && std::ssize(running_sums_) < size) {
    running_sums_.resize(size);
    clocks_.reserve(size);
  }
}

void Picker::fill(Span span, int64_t fanout, bool replace, int64_t* picked) {
  const int64_t size = span.size();
  const std::span<int64_t> positions(picked, num_picks(size, fanout, replace));
  Random random = random_;  // which no store can alias
  if (takes_all(size, fanout, replace)) {
    std::iota(positions.begin(), positions.end(), span.begin);
  } else if (replace) {
    for (int64_t& position : positions) position = span.begin + random.below(size);
  } else if (size <= 64) {
    // Floyd's algorithm: one draw for each pick, however long the row.
    uint64_t taken = 0;
    int64_t newest = size - fanout;
    for (int64_t& position : positions) {
      const int64_t drawn = random.below(newest + 1);
      const int64_t offset = drawn + ((newest - drawn) & -static_cast<int64_t>(taken >> drawn & 1));
      taken |= uint64_t{1} << offset;
      position = span.begin + offset;
      ++newest;
    }
  } else {
    // The same, with the set in memory.
    int64_t newest = size - fanout;
    for (int64_t& position : positions) {
      const int64_t drawn = random.below(newest + 1);
      const int64_t offset = taken_[drawn] ? newest : drawn;
      taken_[offset] = true;
      position = span.begin + offset;
      ++newest;
    }
    for (const int64_t position : positions) taken_[position - span.begin] = false;
  }
  random_ = random;
}

// Repeats are drawn again. Should the picks hold most of the weight, clocks choose the rest from
// the same distribution.
void Picker::fill_by_weight(Span span, int64_t fanout, bool replace, const EdgeWeights& weights,
                            int64_t* picked, FaultLog& faults) {
  constexpr int64_t kDrawsPerPick = 3;
  const double total = weights.is_double
                           ? accumulate(static_cast<const double*>(weights.data), span, faults)
                           : accumulate(static_cast<const float*>(weights.data), span, faults);
  if (total == 0 || takes_all(span.size(), fanout, replace)) {
    return fill(span, fanout, replace, picked);
  }
  int64_t count = 0;
  for (int64_t draws = 0; count < fanout && draws / kDrawsPerPick < fanout; ++draws) {
    const int64_t offset = draw_offset(span.size());
    picked[count] = span.begin + offset;
    count += taken_[offset] ? 0 : 1;
    taken_[offset] = !replace;
  }
  if (count < fanout) finish_by_clocks(span, weights, fanout - count, picked + count);
  for (int64_t i = 0; i < count; ++i) taken_[picked[i] - span.begin] = false;
}

template <class Real>
double Picker::accumulate(const Real* weights, Span span, FaultLog& faults) {
  double* sums = running_sums_.data();
  double total = 0;
  for (int64_t entry = span.begin; entry < span.end; ++entry) {
    total += weights[entry];
    if (!(weights[entry] >= 0 && total <= kLargest<double>)) [[unlikely]] {
      faults.report({Fault::Kind::kBadWeight, "edge_weight", entry});
      return 0;
    }
    sums[entry - span.begin] = total;
  }
  return total;
}

// The first offset whose running sum reaches a uniform share of the total.
int64_t Picker::draw_offset(int64_t size) {
  const double* sums = running_sums_.data();
  const double share = greater(random_.fraction() * sums[size - 1], 0x1p-1074);
  int64_t low = 0;
  for (; size > 1; size -= size / 2) low += sums[low + size / 2 - 1] < share ? size / 2 : 0;
  return low;
}

// The first `count` of exponential clocks that run at the rates of the weights.
void Picker::finish_by_clocks(Span span, const EdgeWeights& weights, int64_t count,
                              int64_t* picked) {
  constexpr double kLogOfNever = 1e4;
  clocks_.clear();
  for (int64_t entry = span.begin; entry < span.end; ++entry) {
    if (taken_[entry - span.begin]) continue;
    const double weight = weights[entry];
    const double log_time = std::log(-std::log(random_.fraction()));
    clocks_.emplace_back(log_time + (weight > 0 ? -std::log(weight) : kLogOfNever), entry);
  }
  std::ranges::nth_element(clocks_, clocks_.begin() + count);
  for (int64_t i = 0; i < count; ++i) picked[i] = clocks_[i].second;
}

}  // namespace fastsparse::cpu
