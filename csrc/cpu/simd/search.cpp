// Neighbour search in one example: through the tree where its boxes prune, and otherwise by a scan.
#include "cpu/simd/nearest_set.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class Real, int kWidth>
class TreeSearch {
 public:
  explicit TreeSearch(const SearchRun<Real>& run) : run_(run), tree_(*run.tree), set_(run, 0) {}

  // The last query lay nearby, so its reach is a good guess at this one's. Within a known bound the
  // order of the visits does not matter, and a sweep has hardly a branch. No result depends on it.
  //
  // Stops early once the queries have cost more than scans would. Returns how many it has finished,
  // or kNoIndex if one had no room.
  int64_t search_while_cheap(int64_t first) {
    const int64_t cost_of_scan = 64 + tree_.num_leaves / 2;
    excess_ = 0;
    const Real margin =
        1 + Real{1.5} / static_cast<Real>(__builtin_sqrt(static_cast<double>(run_.most)));
    Real guess = kInfinite<Real>;
    for (int64_t i = first; i < run_.num_queries; ++i) {
      const int64_t query = run_.queries[i];
      const Points& queries = run_.problem->queries;
      __builtin_prefetch(queries.row<Real>(run_.queries[lesser(i + 4, run_.num_queries - 1)]));
      position_ = queries.row<Real>(query);
      search(query, guess);
      if (!set_.finish(false)) return kNoIndex;
      excess_ = greater(excess_ - cost_of_scan, -16 * cost_of_scan);
      if (excess_ > 2 * cost_of_scan) return i + 1 - first;
      guess = set_.is_full() ? set_.bound() * margin : kInfinite<Real>;
    }
    return run_.num_queries - first;
  }

 private:
  using Lanes = PointLanes<Real, kWidth>;
  static constexpr int kLanes = Lanes::kCount;
  static constexpr int64_t kMostSwept = 512;  // boxes of one level
  static constexpr int64_t kCostOfGroup = 2;  // that of a leaf being 1

  void search(int64_t query, Real guess) {
    constexpr int kGuesses = 4;
    for (int attempt = 1; attempt <= kGuesses; ++attempt, guess *= 2) {
      const bool is_guess = guess < run_.limit.distance;
      if (!is_guess && run_.limit.index == kNoPoint) break;
      set_.start(query, is_guess ? Candidate<Real>{guess, kNoPoint} : run_.limit);
      if (!sweep()) break;
      if (!is_guess || set_.is_full()) return;
    }
    set_.start(query, run_.limit);
    has_tightened_ = false;
    descend(tree_.num_levels - 1, 0);
  }

  FS_INLINE void visit_leaf(NearestSet<Real>& set, int64_t leaf, const Real* position) const {
    FS_UNROLL
    for (int lane = 0; lane < kLeafPoints; lane += kLanes) {
      set.offer(Lanes::to_points(tree_, leaf, lane, position),
                Lanes::indices(tree_.indices + leaf * kLeafPoints + lane));
    }
    set.make_room();
  }

  // Level by level. Gives up if the bound is far too wide.
  bool sweep() {
    NearestSet<Real> set = set_;  // in registers
    Real copy[greater(kWidth, 1)];
    for (int axis = 0; axis < kWidth; ++axis) copy[axis] = position_[axis];
    const Real* position = kWidth > 0 ? copy : position_;
    int32_t frontiers[2][kMostSwept + kFan];
    int32_t* boxes = frontiers[0];
    int64_t count = 1;
    boxes[0] = 0;
    for (int level = tree_.num_levels - 1; level >= 0; --level) {
      int32_t* below = boxes == frontiers[0] ? frontiers[1] : frontiers[0];
      int64_t num_below = 0;
      excess_ += kCostOfGroup * count;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t group = tree_.first_group[level] + boxes[i];
        unsigned chosen = 0;
        FS_UNROLL
        for (int lane = 0; lane < kFan; lane += kLanes) {
          const auto least = Lanes::indices(tree_.least_indices + group * kFan + lane);
          chosen |= lane_bits(set.admits(Lanes::to_boxes(tree_, group, lane, position), least))
                    << lane;
        }
        store_selected_numbers(below + num_below, boxes[i] * kFan, chosen);
        num_below += count_of(chosen);
        if (num_below > kMostSwept) return false;
      }
      boxes = below;
      count = num_below;
    }
    for (int64_t i = 0; i < count; ++i) visit_leaf(set, boxes[i], position);
    excess_ += count;
    set_ = set;
    return true;
  }

  // Depth first and nearest first, which needs no guess.
  void descend(int level, int64_t parent) {
    const int64_t group = tree_.first_group[level] + parent;
    const int32_t* least = tree_.least_indices + group * kFan;
    excess_ += 2 * kCostOfGroup;
    Real distances[kFan];
    for (int lane = 0; lane < kFan; lane += kLanes) {
      Lanes::Reals::store(distances + lane, Lanes::to_boxes(tree_, group, lane, position_));
    }
    for (unsigned left = (1U << kFan) - 1; left != 0;) {
      int nearest = __builtin_ctz(left);
      for (unsigned others = left; others != 0; others &= others - 1) {
        const int lane = __builtin_ctz(others);
        const Candidate<Real> box{distances[lane], least[lane]};
        if (box < Candidate<Real>{distances[nearest], least[nearest]}) nearest = lane;
      }
      left ^= 1U << nearest;
      const auto index = typename Lanes::Integers{} + least[nearest];
      if (set_.admits(Lanes::Reals::all(distances[nearest]), index)[0] == 0) return;
      if (level > 0) {
        descend(level - 1, parent * kFan + nearest);
        continue;
      }
      ++excess_;
      visit_leaf(set_, parent * kFan + nearest, position_);
      if (!has_tightened_ && set_.is_full()) {
        set_.tighten();
        has_tightened_ = true;
      }
    }
  }

  const SearchRun<Real>& run_;
  const PointTree<Real> tree_;
  NearestSet<Real> set_;
  const Real* position_ = nullptr;
  bool has_tightened_ = false;
  int64_t excess_ = 0;  // the cost of the recent queries, less that of as many scans
};

// Two vectors of points against four queries, blocked in registers as a matrix product is. Unlike
// the usual expansion into such a product, differences lose no digits far from the origin.
template <class Real, int kWidth>
FS_INLINE void scan_tile(const PointTree<Real>& tree, int64_t leaf, int lane,
                         const Real* const* positions, NearestSet<Real>* sets) {
  using Lanes = PointLanes<Real, kWidth>;
  using Values = typename Lanes::Values;
  const Real* coordinates = tree.leaf(leaf) + lane;
  Values sums[4][2] = {};
  for (int64_t axis = 0; axis < Lanes::width(tree); ++axis, coordinates += kLeafPoints) {
    const Values points[2] = {Lanes::Reals::load(coordinates),
                              Lanes::Reals::load(coordinates + Lanes::kCount)};
    FS_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i][0] = plus_square(sums[i][0], points[0] - positions[i][axis]);
      sums[i][1] = plus_square(sums[i][1], points[1] - positions[i][axis]);
    }
  }
  const int32_t* indices = tree.indices + leaf * kLeafPoints + lane;
  FS_UNROLL
  for (int i = 0; i < 4; ++i) {
    sets[i].offer(sums[i][0], Lanes::indices(indices));
    sets[i].offer(sums[i][1], Lanes::indices(indices + Lanes::kCount));
  }
}

template <class Real, int kWidth>
bool scan(const SearchRun<Real>& run, Span queries) {
  const PointTree<Real> tree = *run.tree;
  // In a tree's order, each leaf on the way to a query would beat the last one's candidates.
  const int64_t num_passes = tree.num_levels > 0 ? 17 : 1;
  NearestSet<Real> sets[kScanQueries];
  const Real* positions[kScanQueries];
  for (int64_t first = queries.begin; first < queries.end; first += kScanQueries) {
    const int64_t count = lesser<int64_t>(queries.end - first, kScanQueries);
    const int64_t padded = ceil_div(count, 4) * 4;
    for (int64_t i = 0; i < padded; ++i) {
      const int64_t query = run.queries[first + lesser(i, count - 1)];
      positions[i] = run.problem->queries.template row<Real>(query);
      sets[i] = NearestSet<Real>(run, i);
      sets[i].start(query, i < count ? run.limit : Candidate<Real>{0, 0});
    }
    for (int64_t pass = 0; pass < num_passes; ++pass) {
      for (int64_t leaf = pass; leaf < tree.num_leaves; leaf += num_passes) {
        for (int64_t i = 0; i < padded; i += 4) {
          for (int lane = 0; lane < kLeafPoints; lane += 2 * PointLanes<Real>::kCount) {
            scan_tile<Real, kWidth>(tree, leaf, lane, positions + i, sets + i);
          }
        }
        for (int64_t i = 0; i < count; ++i) sets[i].make_room();
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      if (!sets[i].finish(tree.num_levels == 0)) return false;
    }
  }
  return true;
}

// Whether boxes prune depends on how many dimensions the points fill, which only a trial shows.
// Each trial that fails at once doubles the queries that are scanned before the next.
template <class Real, int kWidth>
bool search_or_scan(const SearchRun<Real>& run) {
  constexpr int64_t kLeastScanned = int64_t{4} * kScanQueries;
  if (run.tree->num_levels == 0) return scan<Real, kWidth>(run, {0, run.num_queries});
  TreeSearch<Real, kWidth> tree_search(run);
  for (int64_t first = 0, num_scanned = kLeastScanned; first < run.num_queries;) {
    const int64_t num_searched = tree_search.search_while_cheap(first);
    if (num_searched == kNoIndex) return false;
    num_scanned = num_searched < kScanQueries ? 2 * num_scanned : kLeastScanned;
    first += num_searched;
    const int64_t end = lesser(first + num_scanned, run.num_queries);
    if (!scan<Real, kWidth>(run, {first, end})) return false;
    first = end;
  }
  return true;
}

template <class Real>
bool search(const SearchRun<Real>& run) {
  return visit_point_width(run.tree->width,
                           [&]<int kWidth>() { return search_or_scan<Real, kWidth>(run); });
}

}  // namespace

extern constinit const SearchKernels kSearchKernels{search<float>, search<double>};

}  // namespace fastsparse::cpu::FS_ISA
