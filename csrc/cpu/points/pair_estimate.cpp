#include "cpu/points/pair_estimate.h"

#include <cmath>
#include <numeric>

#include "core/point_rules.h"
#include "cpu/memory_limit.h"

namespace fastsparse::cpu {
namespace {

// So few pairs or images take too little time to be worth a look at the limits.
constexpr int64_t kFew = 1 << 20;

// Two digits are all that a sample knows.
std::string rounded(double count) {
  const double unit = std::pow(10, greater(std::floor(std::log10(count)) - 1, 0.0));
  return std::to_string(std::llround(std::round(count / unit) * unit));
}

double ratio(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

// `pairs_of(query, point, random)` is how many pairs the two make, at least on average.
//
// The samples are independent, their sum's mean is at most the true count, and none may add more
// than 1/256 of the limit. By Chernoff's bound, a result of three quarters of the limit is thus
// refused with a chance below 10^-14, however its pairs are spread. If only that clipping keeps the
// sum low, more draws for each query make the samples more even.
template <class PairsOf>
void require_room(const Context& context, const Points& points, const Points& queries, int64_t most,
                  int64_t limit, const PairsOf& pairs_of) {
  const int64_t num_samples = greater<int64_t>(lesser(most / 4, queries.count / 16), 1024);
  const auto room = static_cast<double>(greater<int64_t>(limit, kFew));
  Random random(0, 0);
  for (const int64_t effort : {1, 8, 64}) {
    double estimate = 0;
    double clipped = 0;
    for (int64_t sample = 0; sample < num_samples; ++sample) {
      const int64_t query = random.below(queries.count);
      const Span example = points.of_example(queries.example(query));
      if (example.size() == 0) continue;
      const int64_t num_draws = effort * ceil_div(example.size(), 4 * num_samples);
      int64_t found = 0;
      for (int64_t draw = 0; draw < num_draws; ++draw) {
        found += pairs_of(query, example.begin + random.below(example.size()), random);
      }
      const double neighbors = static_cast<double>(found) * ratio(example.size(), num_draws);
      const double share =
          lesser(neighbors, static_cast<double>(most)) * ratio(queries.count, num_samples);
      estimate += share;
      clipped += lesser(share, room / 256);
    }
    if (clipped > 1.25 * room) {
      refuse_result(context.operator_name(), "there are about " + rounded(estimate) + " pairs");
    }
    if (estimate <= room) return;
  }
}

}  // namespace

void require_room_for_pairs(const Context& context, const NeighborSearch& problem,
                            int64_t most_pairs) {
  if (most_pairs <= kFew) return;
  const int64_t limit = most_new_items(kBytesPerPair);
  if (most_pairs <= limit) return;
  problem.points.visit([&]<class Real>() {
    const Candidate<Real> bound = Candidate<Real>::limit_of(problem.radius);
    const auto pairs_of = [&](int64_t query, int64_t point, Random& /*random*/) {
      const Real distance = rough_distance(problem.queries.row<Real>(query),
                                           problem.points.row<Real>(point), problem.points.width);
      return point != problem.skipped(query) && Candidate<Real>{distance, 0} < bound ? 1 : 0;
    };
    require_room(context, problem.points, problem.queries, problem.most, limit, pairs_of);
  });
}

void require_room_for_pairs(const Context& context, const CountImages& problem) {
  // In the list of images, and in their tree.
  constexpr int64_t kBytesPerImage = 80;
  const Points& atoms = problem.atoms;
  const int64_t num_images = std::reduce(problem.counts, problem.counts + atoms.count);
  // The operator has a message of its own for the second case.
  if (num_images <= kFew || num_images >= CountImages::kMostImages) return;

  // One image stands for all of an atom's.
  const auto pairs_of = [&](int64_t query, int64_t atom, Random& random) {
    const ImageBox& box = problem.boxes[atom];
    const Lattice& lattice = problem.lattices[box.cell];
    int64_t steps[3];
    for (int a = 0; a < 3; ++a) steps[a] = box.lowest[a] + random.below(box.count[a]);
    const int32_t* home = problem.boxes[query].home;
    const Vector3 shift = lattice.shift_of(Vector3::of(steps[0], steps[1], steps[2])) -
                          Vector3::of(home[0], home[1], home[2]);
    const Vector3 v = Vector3::at(atoms.row<double>(atom)) - Vector3::at(atoms.row<double>(query)) +
                      lattice.offset_of(shift);
    return v.dot(v) < problem.radius * problem.radius ? problem.counts[atom] : 0;
  };
  require_room(context, atoms, atoms, problem.most, most_new_items(kBytesPerPair), pairs_of);
  if (num_images > most_new_items(kBytesPerImage)) {
    refuse_result(context.operator_name(),
                  "the atoms have " + std::to_string(num_images) + " images near their cells");
  }
}

}  // namespace fastsparse::cpu
