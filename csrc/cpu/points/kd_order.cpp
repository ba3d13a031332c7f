#include "cpu/points/kd_order.h"

#include <algorithm>

namespace fastsparse::cpu {
namespace {

// A point's index, below its key on the current axis. Equal points thus split by index.
using Word = uint64_t;

int32_t index_of(Word word) {
  return static_cast<int32_t>(word);
}

// Lomuto's partition, without a branch. Returns how many words are below the pivot.
int64_t partition(Word* words, int64_t size, Word pivot) {
  int64_t below = 0;
  for (int64_t i = 0; i < size; ++i) {
    const Word word = words[i];
    words[i] = words[below];
    words[below] = word;
    below += word < pivot ? 1 : 0;
  }
  return below;
}

// Brings the `rank` least words to the front. No two are equal, so each round makes progress.
void select(Word* words, int64_t size, int64_t rank) {
  constexpr int kMostRounds = 48;
  for (int round = 0; 0 < rank && rank < size; ++round) {
    if (size < 4 || round == kMostRounds)
      return std::nth_element(words, words + rank, words + size);
    const Word pivot = median(words[size / 4], words[size / 2], words[size - 1 - size / 8]);
    const int64_t below = partition(words, size, pivot);
    if (below >= rank) {
      size = below;
    } else {
      words += below;
      rank -= below;
      size -= below;
    }
  }
}

// Halves the range by whole children of the smallest node that holds it, and returns the cut.
template <class Real>
int64_t split(const Points& points, Word* all_words, Span range) {
  Word* words = all_words + range.begin;
  const int64_t size = range.size();
  const Split<Real> axis(points, size, [&](int64_t i) { return index_of(words[i]); });
  for (int64_t i = 0; i < size; ++i) {
    const int32_t index = index_of(words[i]);
    words[i] = Word{axis.key(index)} << 32 | static_cast<Word>(index);
  }
  int64_t child = kLeafPoints;
  while (child * kFan < size) child *= kFan;
  const int64_t rank = ceil_div(size, child) / 2 * child;
  select(words, size, rank);
  return range.begin + rank;
}

template <class Real>
void split_fully(const Points& points, Word* words, Span range) {
  if (range.size() <= kLeafPoints) return;
  const int64_t cut = split<Real>(points, words, range);
  split_fully<Real>(points, words, {range.begin, cut});
  split_fully<Real>(points, words, {cut, range.end});
}

template <class Real>
void order_ranges(Context& context, const Points& points, Word* words, std::vector<Span> ranges) {
  constexpr int64_t kLeastShared = 2048;
  const int64_t longest_task = greater(kLeastShared, points.count / 4 / context.num_threads());
  while (!ranges.empty()) {
    std::vector<Span> halves(2 * ranges.size());
    context.for_each_task(std::ssize(ranges), [&](int64_t task, int /*worker*/) {
      const Span range = ranges[task];
      if (range.size() <= longest_task) return split_fully<Real>(points, words, range);
      const int64_t cut = split<Real>(points, words, range);
      halves[2 * task] = {range.begin, cut};
      halves[2 * task + 1] = {cut, range.end};
    });
    std::erase_if(halves, [](Span half) { return half.size() == 0; });
    ranges = std::move(halves);
  }
}

}  // namespace

const int32_t* kd_order(Context& context, const Points& points, std::vector<Span> ranges) {
  auto* words = context.scratch().allocate<Word>(points.count);
  auto* order = context.scratch().allocate<int32_t>(points.count);
  context.for_each_range(points.count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) words[i] = i;
  });
  points.visit(
      [&]<class Real>() { order_ranges<Real>(context, points, words, std::move(ranges)); });
  context.for_each_range(points.count, 1, [&](int64_t begin, int64_t end) {
    std::transform(words + begin, words + end, order + begin, index_of);
  });
  return order;
}

}  // namespace fastsparse::cpu
