// Farthest point sampling of one example. Each box knows its farthest point, and a new sample that
// is no nearer to the box than that changes nothing inside it.
#include "cpu/simd/point_lanes.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class Real, int kWidth>
class Sampler {
 public:
  explicit Sampler(const FarthestRun<Real>& run) : run_(run), tree_(*run.tree) {}

  void sample_all() {
    const auto unreached = [](int32_t index) { return index == kNoPoint ? -1 : kInfinite<Real>; };
    for (int64_t lane = 0; lane < tree_.num_leaves * kLeafPoints; ++lane) {
      run_.distances[lane] = unreached(tree_.indices[lane]);
    }
    for (int64_t box = 0; box < tree_.num_groups() * kFan; ++box) {
      run_.farthest_indices[box] = tree_.least_indices[box];
      run_.farthest_distances[box] = unreached(tree_.least_indices[box]);
    }
    for (int64_t i = 1; i < run_.num_samples; ++i) {
      sample_ = run_.points->template row<Real>(run_.out[i - 1]);
      run_.out[i] = update_group(tree_.num_levels - 1, 0).index;
    }
  }

 private:
  using Lanes = PointLanes<Real, kWidth>;
  using Values = typename Lanes::Values;
  using Integers = typename Lanes::Integers;
  static constexpr int kLanes = Lanes::kCount;

  template <int kCount>
  FS_INLINE static Candidate<Real> farthest_of(const Real* distances, const int32_t* indices) {
    Values greatest = Lanes::Reals::load(distances);
    FS_UNROLL
    for (int lane = kLanes; lane < kCount; lane += kLanes) {
      greatest = lanewise_max(greatest, Lanes::Reals::load(distances + lane));
    }
    greatest = across_lanes(greatest, [](Values a, Values b) { return lanewise_max(a, b); });
    Integers least = Integers{} + kNoPoint;
    FS_UNROLL
    for (int lane = 0; lane < kCount; lane += kLanes) {
      const auto is_greatest = Lanes::Reals::load(distances + lane) == greatest;
      least = lanewise_min(least, is_greatest ? Lanes::indices(indices + lane) : least);
    }
    least = across_lanes(least, [](Integers a, Integers b) { return lanewise_min(a, b); });
    return {greatest[0], static_cast<int32_t>(least[0])};
  }

  FS_INLINE Candidate<Real> update_leaf(int64_t leaf) const {
    Real* distances = run_.distances + leaf * kLeafPoints;
    FS_UNROLL
    for (int lane = 0; lane < kLeafPoints; lane += kLanes) {
      const Values to_sample = Lanes::to_points(tree_, leaf, lane, sample_);
      Lanes::Reals::store(distances + lane,
                          lanewise_min(to_sample, Lanes::Reals::load(distances + lane)));
    }
    return farthest_of<kLeafPoints>(distances, tree_.indices + leaf * kLeafPoints);
  }

  Candidate<Real> update_group(int level, int64_t parent) const {
    const int64_t group = tree_.first_group[level] + parent;
    Real* distances = run_.farthest_distances + group * kFan;
    int32_t* indices = run_.farthest_indices + group * kFan;
    unsigned reached = 0;
    FS_UNROLL
    for (int lane = 0; lane < kFan; lane += kLanes) {
      const Values to_sample = Lanes::to_boxes(tree_, group, lane, sample_);
      reached |= lane_bits(to_sample < Lanes::Reals::load(distances + lane)) << lane;
    }
    for (; reached != 0; reached &= reached - 1) {
      const int lane = __builtin_ctz(reached);
      const int64_t child = parent * kFan + lane;
      const Candidate<Real> farthest =
          level == 0 ? update_leaf(child) : update_group(level - 1, child);
      distances[lane] = farthest.distance;
      indices[lane] = farthest.index;
    }
    return farthest_of<kFan>(distances, indices);
  }

  const FarthestRun<Real> run_;
  const PointTree<Real> tree_;
  const Real* sample_ = nullptr;
};

template <class Real>
void sample(const FarthestRun<Real>& run) {
  visit_point_width(run.tree->width,
                    [&]<int kWidth>() { Sampler<Real, kWidth>(run).sample_all(); });
}

}  // namespace

extern constinit const FarthestKernels kFarthestKernels{sample<float>, sample<double>};

}  // namespace fastsparse::cpu::FS_ISA
