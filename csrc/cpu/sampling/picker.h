#pragma once

#include <utility>

#include "core/checked.h"
#include "core/random.h"
#include "cpu/sampling/samplers.h"

namespace fastsparse::cpu {

// Chooses `fanout` positions of a span. Without `replace` they are distinct, so there may be fewer.
class alignas(64) Picker {
 public:
  explicit Picker(int64_t seed) : seed_(seed), random_(seed, 0) {}

  static int64_t num_picks(int64_t size, int64_t fanout, bool replace) {
    return size == 0 || takes_all(size, fanout, replace) ? size : fanout;
  }

  // Appends a uniform choice.
  void pick(Span span, int64_t fanout, bool replace, Ids& picked);

  // After this, the three below allocate nothing for a span of up to `size`.
  void reserve(int64_t size, bool is_weighted);
  void fill(Span span, int64_t fanout, bool replace, int64_t* picked);
  // Each pick is in proportion to the weights that are left. Those of zero come last.
  void fill_by_weight(Span span, int64_t fanout, bool replace, const EdgeWeights& weights,
                      int64_t* picked, FaultLog& faults);

  // A uniform choice among the positions that qualify, of which there must be `fanout`. The others
  // are drawn again, so it suits a span in which many do.
  template <class Predicate>
  void fill_where(Span span, int64_t fanout, bool replace, const Predicate& qualifies,
                  int64_t* picked) {
    for (int64_t count = 0; count < fanout;) {
      const int64_t offset = random_.below(span.size());
      if (taken_[offset] || !qualifies(span.begin + offset)) continue;
      taken_[offset] = !replace;
      picked[count++] = span.begin + offset;
    }
    for (int64_t i = 0; i < fanout; ++i) taken_[picked[i] - span.begin] = false;
  }

  void start_stream(int64_t stream) { random_ = {seed_, stream}; }
  Random& random() { return random_; }

 private:
  static bool takes_all(int64_t size, int64_t fanout, bool replace) {
    return fanout < 0 || (!replace && fanout >= size);
  }

  // Returns the total, or 0 at a fault.
  template <class Real>
  double accumulate(const Real* weights, Span span, FaultLog& faults);
  int64_t draw_offset(int64_t size);
  void finish_by_clocks(Span span, const EdgeWeights& weights, int64_t count, int64_t* picked);

  int64_t seed_;
  Random random_;
  std::vector<bool> taken_;  // all false between calls
  std::vector<double> running_sums_;
  std::vector<std::pair<double, int64_t>> clocks_;
};

}  // namespace fastsparse::cpu
