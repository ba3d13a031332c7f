#include "reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace fastsparse::test {
namespace {

Reduced extremum_of(const Numbers& list, double sign) {
  if (list.empty()) return {};
  int64_t best = 0;
  for (int64_t i = 1; i < std::ssize(list); ++i) {
    if (sign * list[i] > sign * list[best] || (std::isnan(list[best]) && !std::isnan(list[i]))) {
      best = i;
    }
  }
  return {list[best], best};
}

}  // namespace

Indices Pattern::rows() const {
  Indices rows;
  for (int64_t row = 0; row < num_rows(); ++row) rows.resize(rowptr[row + 1], row);
  return rows;
}

Indices stable_order(const Indices& keys) {
  Indices order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  return order;
}

Indices permuted(const Indices& values, const Indices& order) {
  Indices result;
  for (const int64_t position : order) result.push_back(values[position]);
  return result;
}

Indices pointers_of(const Indices& keys, int64_t bound) {
  Indices pointers(bound + 1);
  for (const int64_t key : keys) ++pointers[key + 1];
  std::partial_sum(pointers.begin(), pointers.end(), pointers.begin());
  return pointers;
}

Reduced reduce_list(const Numbers& list, Reduction reduction, bool integers) {
  const auto count = static_cast<double>(list.size());
  const double sum = std::accumulate(list.begin(), list.end(), 0.0);
  const double mean = sum / std::max(count, 1.0);
  switch (reduction) {
    case Reduction::kSum:
      return {sum};
    case Reduction::kMean:
      return {integers ? std::trunc(mean) : mean};
    case Reduction::kFloorMean:
      return {integers ? std::floor(mean) : mean};
    case Reduction::kProduct:
      return {std::accumulate(list.begin(), list.end(), 1.0, std::multiplies<>())};
    case Reduction::kMin:
      return extremum_of(list, -1);
    case Reduction::kMax:
      return extremum_of(list, 1);
    case Reduction::kSoftmaxStats: {
      Reduced stats{list.empty() ? -HUGE_VAL : std::ranges::max(list)};
      for (const double value : list) stats.sum_of_exp += std::exp(value - stats.value);
      return stats;
    }
    default: {
      double squares = 0;
      for (const double value : list) squares += (value - mean) * (value - mean);
      const double freedom = reduction == Reduction::kStd ? count - 1 : count;
      return {std::sqrt(squares / (std::max(freedom, 1.0) + 1e-6))};
    }
  }
}

}  // namespace fastsparse::test
