#include "cpu/reduce/along_dim.h"

#include <algorithm>
#include <array>

#include "core/reducers.h"
#include "cpu/prefetch.h"

namespace fastsparse::cpu {
namespace {

using Axis = AlongDim::Axis;

// Neighbouring fibers that are walked together, and where the first starts in each array.
struct Bundle {
  Axis along;
  Axis lanes;
  int64_t num_groups = 0;
  int64_t index = 0;
  int64_t members = 0;
  int64_t groups = 0;

  void advance(const Axis& axis, int64_t count) {
    index += count * axis.index;
    members += count * axis.members;
    groups += count * axis.groups;
  }
};

// Bundles fibers along the axis on which they share cache lines, if there is one.
class Bundles {
 public:
  Bundles(const AlongDim& problem, int num_threads) : problem_(problem), outer_(problem.others) {
    std::erase_if(outer_, [](const Axis& axis) { return axis.extent == 1; });
    auto lanes = std::ranges::find(outer_, 1, &Axis::groups);
    const bool shares_groups = lanes != outer_.end();
    if (!shares_groups) lanes = std::ranges::find(outer_, 1, &Axis::members);
    if (lanes == outer_.end()) lanes = std::ranges::find(outer_, 0, &Axis::index);
    if (lanes != outer_.end()) {
      lanes_ = *lanes;
      outer_.erase(lanes);
    }
    for (const Axis& axis : outer_) num_outer_ *= axis.extent;
    // Lanes whose groups lie far apart compete for the cache, which only long fibers repay.
    const int64_t sharing_members = problem.along.extent >= 4 * problem.num_groups ? 16 : 8;
    width_ = shares_groups ? widest_share(num_threads) : lanes_.members == 1 ? sharing_members : 2;
  }

  int64_t size() const { return num_outer_ * ceil_div(lanes_.extent, width_); }
  int64_t work() const { return (problem_.along.extent + problem_.num_groups / 4) * width_; }

  Bundle operator[](int64_t number) const {
    const int64_t per_outer = ceil_div(lanes_.extent, width_);
    const int64_t first_lane = number % per_outer * width_;
    Bundle bundle{problem_.along, lanes_, problem_.num_groups};
    bundle.lanes.extent = lesser(width_, lanes_.extent - first_lane);
    bundle.advance(lanes_, first_lane);
    number /= per_outer;
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
      bundle.advance(*axis, number % axis->extent);
      number /= axis->extent;
    }
    return bundle;
  }

 private:
  // Two threads must not write to one cache line.
  int64_t widest_share(int num_threads) const {
    constexpr int64_t kLanesPerLine = kCacheLine / sizeof(float);
    const int64_t shares = ceil_div(num_threads, greater<int64_t>(num_outer_, 1));
    return greater<int64_t>(ceil_div(lanes_.extent, shares * kLanesPerLine), 1) * kLanesPerLine;
  }

  const AlongDim& problem_;
  std::vector<Axis> outer_;
  Axis lanes_;
  int64_t num_outer_ = 1;
  int64_t width_ = 1;
};

// Calls step(member, group, position) with the offsets of each element and of its group, for kBurst
// positions from `first` on. Returns the address of a bad index, or null.
//
// A burst's indices are all read before its first store: a load may have to wait until the address
// of every earlier store is known, which would chain each index to the one before it.
template <int64_t kBurst, class Index, class Step>
FS_INLINE const Index* walk_burst(const Bundle& bundle, const Index* index, int64_t first,
                                  const Step& step) {
  const Axis along = bundle.along;
  const Axis lanes = bundle.lanes;
  std::array<int64_t, kBurst> groups{};
  for (int64_t lane = 0; lane < lanes.extent; ++lane) {
    if (lane == 0 || lanes.index != 0) {
      const Index* own = index + first * along.index + lane * lanes.index;
      FS_UNROLL
      for (int64_t i = 0; i < kBurst; ++i, own += along.index) {
        if (!in_range(*own, bundle.num_groups)) [[unlikely]]
          return own;
        groups[i] = *own * along.groups;
      }
    }
    const int64_t member = bundle.members + first * along.members + lane * lanes.members;
    const int64_t first_group = bundle.groups + lane * lanes.groups;
    FS_UNROLL
    for (int64_t i = 0; i < kBurst; ++i) {
      step(member + i * along.members, first_group + groups[i], first + i);
    }
  }
  return nullptr;
}

template <class Index, class Step>
FS_INLINE const Index* walk_bursts(const Bundle& bundle, const Index* index, const Step& step) {
  constexpr int64_t kBurst = 8;
  int64_t first = 0;
  for (; first + kBurst <= bundle.along.extent; first += kBurst) {
    if (const Index* bad = walk_burst<kBurst>(bundle, index, first, step)) return bad;
  }
  for (; first < bundle.along.extent; ++first) {
    if (const Index* bad = walk_burst<1>(bundle, index, first, step)) return bad;
  }
  return nullptr;
}

// The common strides are restated as constants, which frees the registers that a burst needs.
template <class Index, class Step>
[[gnu::noinline, gnu::flatten]] const Index* walk(Bundle bundle, const Index* index,
                                                  const Step step) {
  const Axis along = bundle.along;
  if (along.index != 1 || along.groups != 1) return walk_bursts(bundle, index, step);
  bundle.along = {along.extent, 1, along.members, 1};
  if (along.members != 1) return walk_bursts(bundle, index, step);
  bundle.along.members = 1;
  if (const Axis lanes = bundle.lanes; lanes.extent == 2 && lanes.index == 0) {
    bundle.lanes = {2, 0, lanes.members, lanes.groups};
    return walk_bursts(bundle, index, step);
  }
  if (bundle.lanes.extent != 1) return walk_bursts(bundle, index, step);
  bundle.lanes = {};
  return walk_bursts(bundle, index, step);
}

// Calls start(bundle) and then walks it, for every bundle.
template <class Start, class Step>
void walk_all(Context& context, const AlongDim& problem, const Start& start, const Step& step) {
  const Bundles bundles(problem, context.num_threads());
  context.for_each_range(bundles.size(), bundles.work(), [&](int64_t begin, int64_t end) {
    problem.index.visit([&](const auto* index) {
      for (int64_t number = begin; number < end; ++number) {
        const Bundle bundle = bundles[number];
        start(bundle);
        if (const auto* bad = walk(bundle, index + bundle.index, step)) {
          return context.faults().report({Fault::Kind::kIndex, problem.index.name, bad - index,
                                          *bad, 0, problem.num_groups - 1});
        }
      }
    });
  });
}

template <class T>
void fill_groups(const Bundle& bundle, T* groups, T value) {
  const bool is_by_lane = bundle.along.groups == 1;
  const Axis outer = is_by_lane ? bundle.lanes : Axis{bundle.num_groups, 0, 0, bundle.along.groups};
  for (int64_t run = 0; run < outer.extent; ++run) {
    std::fill_n(groups + bundle.groups + run * outer.groups,
                is_by_lane ? bundle.num_groups : bundle.lanes.extent, value);
  }
}

void check_index(Context& context, AlongDim problem) {
  std::erase_if(problem.others,
                [](const Axis& axis) { return axis.index == 0 && axis.extent > 0; });
  walk_all(context, problem, [](const Bundle&) {}, [](int64_t, int64_t, int64_t) {});
}

template <class Visitor>
void visit_supported_dtype(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat32) return visitor.template operator()<float>();
  if (dtype == DType::kFloat64) return visitor.template operator()<double>();
  visitor.template operator()<int64_t>();
}

template <class T, bool kIsMax>
void find_extrema(Context& context, const AlongDim& problem, const T* from, T* to, int64_t* arg) {
  const int64_t empty = problem.along.extent;
  walk_all(
      context, problem,
      [=](const Bundle& bundle) {
        fill_groups(bundle, to, T{0});
        fill_groups(bundle, arg, empty);
      },
      [=](int64_t member, int64_t group, int64_t position) {
        const bool wins =
            (arg[group] == empty) | Extremum<T, kIsMax>::beats(from[member], to[group]);
        to[group] = pick(wins, from[member], to[group]);
        arg[group] = pick(wins, position, arg[group]);
      });
}

// A float would stop growing in a long group. Such groups are few, so a wider copy costs little.
void sum_in_double(Context& context, const AlongDim& problem, const float* from, float* to,
                   bool accumulates) {
  int64_t count = problem.num_groups;
  for (const Axis& axis : problem.others) count *= axis.extent;
  auto* sums = context.scratch().allocate<double>(count);
  walk_all(
      context, problem, [=](const Bundle& bundle) { fill_groups(bundle, sums, 0.0); },
      [=](int64_t member, int64_t group, int64_t) { sums[group] += from[member]; });
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<float>(sums[i] + (accumulates ? to[i] : 0));
}

}  // namespace

void sum_along_dim(Context& context, const AlongDim& problem, const void* members, void* groups,
                   bool accumulates) {
  constexpr int64_t kLongGroup = 256;
  if (problem.dtype == DType::kFloat32 && problem.along.extent / kLongGroup > problem.num_groups) {
    return sum_in_double(context, problem, static_cast<const float*>(members),
                         static_cast<float*>(groups), accumulates);
  }
  if (accumulates) check_index(context, problem);
  visit_supported_dtype(problem.dtype, [&]<class T>() {
    const auto* from = static_cast<const T*>(members);
    auto* to = static_cast<T*>(groups);
    walk_all(
        context, problem,
        [=](const Bundle& bundle) {
          if (!accumulates) fill_groups(bundle, to, T{0});
        },
        [=](int64_t member, int64_t group, int64_t) { to[group] = plus(to[group], from[member]); });
  });
}

void extremum_along_dim(Context& context, const AlongDim& problem, bool largest,
                        const void* members, void* groups, int64_t* arg) {
  visit_supported_dtype(problem.dtype, [&]<class T>() {
    const auto find = largest ? find_extrema<T, true> : find_extrema<T, false>;
    find(context, problem, static_cast<const T*>(members), static_cast<T*>(groups), arg);
  });
}

void gather_along_dim(Context& context, const AlongDim& problem, const void* groups,
                      void* members) {
  visit_supported_dtype(problem.dtype, [&]<class T>() {
    const auto* from = static_cast<const T*>(groups);
    auto* to = static_cast<T*>(members);
    walk_all(
        context, problem, [](const Bundle&) {},
        [=](int64_t member, int64_t group, int64_t) { to[member] = from[group]; });
  });
}

}  // namespace fastsparse::cpu
