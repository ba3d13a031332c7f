// The steps and results of a message program, for one tile. The whole warp calls each together.
#pragma once

#include <cmath>

#include "cuda/messages/program_plan.cuh"
#include "cuda/messages/sine.cuh"
#include "cuda/warp.cuh"

namespace fastsparse::cuda::programs {

// Divides a position in a tile by a width. It is exact while their product is below 2^31.
class WidthDivisor {
 public:
  struct Parts {
    int quotient;
    int remainder;
  };

  FS_DEVICE explicit WidthDivisor(int width) : width_(width) {}

  FS_DEVICE Parts divide(int position) const {
    const auto quotient =
        static_cast<int>(uint64_t{static_cast<unsigned>(position)} * multiplier_ >> 31);
    return {quotient, position - quotient * width_};
  }

 private:
  int width_;
  unsigned multiplier_ = (1U << 31) / static_cast<unsigned>(width_) + 1;
};

// The smallest team with a lane for each of `count` things, or the whole warp.
FS_DEVICE Team team_for(int count) {
  return {lesser(32 - __clz(count - 1), kLogWarpSize)};
}

template <class Real>
FS_DEVICE Real minimum(Real a, Real b) {
  return a < b || is_nan(a) ? a : b;
}

template <class Real>
FS_DEVICE Real maximum(Real a, Real b) {
  return a > b || is_nan(a) ? a : b;
}

template <class Real>
FS_DEVICE Real identity(ProgramResult::Kind kind) {
  if (kind == ProgramResult::Kind::kSum) return 0;
  return kind == ProgramResult::Kind::kMin ? kInfinite<Real> : -kInfinite<Real>;
}

// Calls `visitor` with the function that combines two terms of that reduction.
template <class Real, class Visitor>
FS_DEVICE void visit_reduction(ProgramResult::Kind kind, Visitor visitor) {
  if (kind == ProgramResult::Kind::kSum) {
    visitor([](Real a, Real b) { return a + b; });
  } else if (kind == ProgramResult::Kind::kMin) {
    visitor([](Real a, Real b) { return minimum(a, b); });
  } else {
    visitor([](Real a, Real b) { return maximum(a, b); });
  }
}

// `visit_floating` for the device: calls `visitor` with a number of that type.
template <class Visitor>
FS_DEVICE void with_floating_type(DType dtype, Visitor visitor) {
  if (dtype == DType::kFloat32) return visitor(float{});
  if (dtype == DType::kBFloat16) return visitor(BFloat16{});
  if (dtype == DType::kFloat16) return visitor(Half{});
  visitor(double{});
}

template <int kSize, class Real>
FS_DEVICE Pack<Real, kSize>& pack_at(Real* elements) {
  return *reinterpret_cast<Pack<Real, kSize>*>(elements);
}

// Consecutive entries. A value lies in the frame as an (entries, width) matrix.
template <class Real>
struct Tile {
  Real* frame;
  int64_t* tables;  // at the first entry of the tile, in the first table
  int table_stride;
  int size;

  FS_DEVICE Real* at(Offset offset) const { return frame + offset * kOffsetUnit; }

  // The row of an array that each entry takes, or kNoIndex. That of kByRow goes on for one entry
  // on either side, where it differs unless the job has more of the same row.
  FS_DEVICE int64_t* table(Access access) const {
    const int start = (access - kByEntry) * table_stride;
    return tables + start;
  }
};

template <class T, int kPack, class Real>
FS_DEVICE void load_rows(const Tile<Real>& tile, const Step& step, const Operand& operand) {
  constexpr int kInFlight = 4;
  constexpr int kStride = kWarpSize * kPack;
  const Access access = step.arguments.q + kWhole;
  const int64_t* rows = tile.table(access == kWhole ? kByEntry : access);
  const int64_t row_stride = access == kWhole ? 0 : operand.row_stride;
  const WidthDivisor width(step.width);
  const int count = tile.size * step.width;
#pragma unroll 1
  for (int first = lane_index() * kPack; first < count; first += kInFlight * kStride) {
    Pack<T, kPack> packs[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const auto [entry, feature] = width.divide(first + i * kStride);
      const int64_t row = entry < tile.size ? rows[entry] : kNoIndex;
      packs[i] = load_pack<kPack>(row < 0 ? zero_tile<T>()
                                          : static_cast<const T*>(operand.data) + row * row_stride +
                                                feature);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      Pack<Real, kPack> values;
#pragma unroll
      for (int k = 0; k < kPack; ++k) values[k] = static_cast<Real>(widen(packs[i][k]));
      if (first + i * kStride < count)
        pack_at<kPack>(tile.at(step.out) + first + i * kStride) = values;
    }
  }
}

template <class T, int kPack, class Real>
FS_DEVICE void store_rows(const Tile<Real>& tile, const Result& result) {
  const int64_t* rows = tile.table(result.access);
  const WidthDivisor width(result.width);
#pragma unroll 1
  for (int i = lane_index() * kPack; i < tile.size * result.width; i += kWarpSize * kPack) {
    const auto [entry, feature] = width.divide(i);
    const Pack<Real, kPack> values = pack_at<kPack>(tile.at(result.value) + i);
    Pack<T, kPack> pack;
#pragma unroll
    for (int k = 0; k < kPack; ++k) pack[k] = narrow<T>(static_cast<Accumulator<T>>(values[k]));
    if (rows[entry] < 0) continue;
    store_streaming(static_cast<T*>(result.out) + rows[entry] * result.width + feature, pack);
  }
}

template <class Real>
FS_DEVICE void load(const Tile<Real>& tile, const Step& step, const Plan& plan) {
  const Format format = plan.formats[step.arguments.p];
  const Operand& operand = plan.operands[step.arguments.p];
  const auto load_as = [&]<class T>(T /*type*/) {
    if (!format.is_aligned) return load_rows<T, 1>(tile, step, operand);
    load_rows<T, moved_together(sizeof(T), sizeof(Real))>(tile, step, operand);
  };
  if (format.dtype == DType::kUInt8) return load_as(uint8_t{});
  with_floating_type(format.dtype, load_as);
}

template <class Real>
FS_DEVICE void store(const Tile<Real>& tile, const Result& result) {
  with_floating_type(result.format.dtype, [&]<class T>(T /*type*/) {
    if (!result.format.is_aligned) return store_rows<T, 1>(tile, result);
    store_rows<T, moved_together(sizeof(T), sizeof(Real))>(tile, result);
  });
}

// An expansion, a slice or a concatenation, each of which copies runs of the same length.
template <class Real>
FS_DEVICE void move(const Tile<Real>& tile, const Step& step) {
  const int p = step.arguments.p;
  const int q = step.arguments.q;
  const Real* a = tile.at(step.a);
  const auto copy = [&](int run_length, auto source) {
    const WidthDivisor runs(run_length);
#pragma unroll 2
    for (int i = lane_index(); i < tile.size * step.width; i += kWarpSize) {
      const auto [run, k] = runs.divide(i);
      tile.at(step.out)[i] = *source(run, k);
    }
  };
  if (step.opcode == Opcode::kExpand) {
    const WidthDivisor copies(q);
    copy(p * q, [&](int run, int k) { return a + run * q + copies.divide(k).remainder; });
  } else if (step.opcode == Opcode::kSlice) {
    copy(q, [&](int run, int k) { return a + run * p + step.arguments.r + k; });
  } else {
    const Real* b = tile.at(step.arguments.b);
    copy(p + q, [&](int run, int k) { return k < p ? a + run * p + k : b + run * q + (k - p); });
  }
}

// A team of lanes shares each sum. Its size, and so the order of the terms, depends on p and q
// alone.
template <class Real>
FS_DEVICE void sum(const Tile<Real>& tile, const Step& step) {
  constexpr int kTermsPerLane = 4;
  const int p = step.arguments.p;
  const int q = step.arguments.q;
  const Team team{lesser(team_for((p + kTermsPerLane - 1) / kTermsPerLane).log_size,
                         kLogWarpSize - team_for(q).log_size)};
  const WidthDivisor runs(q);
  const int count = tile.size * step.width;
#pragma unroll 1
  for (int first = 0; first < count; first += team.per_warp()) {
    const int i = first + team.index_in_warp();
    const auto [run, k] = runs.divide(lesser(i, count - 1));
    const Real* terms = tile.at(step.a) + run * p * q + k;
    Real total = 0;
#pragma unroll 4
    for (int at = team.rank() * q; at < p * q; at += team.size() * q) total += terms[at];
#pragma unroll 1
    for (int distance = 1; distance < team.size(); distance *= 2) {
      total += exchange(total, distance);
    }
    if (i < count && team.rank() == 0) tile.at(step.out)[i] = total;
  }
}

// A lane's share of a value during a run: two packs, of which the second may lie past the end.
template <class Real>
struct Held {
  static constexpr int kPack = kFullPack<Real>;
  static constexpr int kStride = kWarpSize * kPack;

  FS_DEVICE void read(Real* source) {
    first = pack_at<kPack>(source);
    if (has_second) second = pack_at<kPack>(source + kStride);
  }

  FS_DEVICE void write(Real* target) const {
    pack_at<kPack>(target) = first;
    if (has_second) pack_at<kPack>(target + kStride) = second;
  }

  // Replaces each element by a function of it and of those at its place in `others`.
  template <class Function, class... Others>
  FS_DEVICE void apply(Function function, const Others&... others) {
#pragma unroll
    for (int k = 0; k < kPack; ++k) first[k] = function(first[k], others.first[k]...);
    if (!has_second) return;
#pragma unroll
    for (int k = 0; k < kPack; ++k) second[k] = function(second[k], others.second[k]...);
  }

  bool has_second;
  Pack<Real, kPack> first{};
  Pack<Real, kPack> second{};
};

template <class Real>
FS_DEVICE void apply_unary(Opcode opcode, Held<Real>& a) {
  switch (opcode) {
    case Opcode::kNeg:
      return a.apply([](Real x) { return -x; });
    case Opcode::kAbs:
      return a.apply([](Real x) { return std::fabs(x); });
    case Opcode::kFloor:
      return a.apply([](Real x) { return std::floor(x); });
    case Opcode::kSqrt:
      return a.apply([](Real x) { return std::sqrt(x); });
    case Opcode::kExp:
      return a.apply([](Real x) { return std::exp(x); });
    case Opcode::kExpm1:
      return a.apply([](Real x) { return std::expm1(x); });
    case Opcode::kLog:
      return a.apply([](Real x) { return std::log(x); });
    case Opcode::kLog1p:
      return a.apply([](Real x) { return std::log1p(x); });
    case Opcode::kSin:
    case Opcode::kCos:
      return a.apply([=](Real x) { return sine(x, opcode == Opcode::kCos ? 1 : 0); });
    case Opcode::kTanh:
      return a.apply([](Real x) { return std::tanh(x); });
    case Opcode::kSigmoid:
      return a.apply([](Real x) { return 1 / (1 + std::exp(-x)); });
    default:
      return a.apply([](Real x) { return std::erf(x); });
  }
}

template <class Real>
FS_DEVICE void apply_binary(Opcode opcode, Held<Real>& a, const Held<Real>& b) {
  switch (opcode) {
    case Opcode::kAdd:
      return a.apply([](Real x, Real y) { return x + y; }, b);
    case Opcode::kSub:
      return a.apply([](Real x, Real y) { return x - y; }, b);
    case Opcode::kMul:
      return a.apply([](Real x, Real y) { return x * y; }, b);
    case Opcode::kDiv:
      return a.apply([](Real x, Real y) { return x / y; }, b);
    case Opcode::kPow:
      return a.apply([](Real x, Real y) { return std::pow(x, y); }, b);
    case Opcode::kMinimum:
      return a.apply([](Real x, Real y) { return minimum(x, y); }, b);
    case Opcode::kMaximum:
      return a.apply([](Real x, Real y) { return maximum(x, y); }, b);
    case Opcode::kLess:
      return a.apply([](Real x, Real y) -> Real { return x < y ? 1 : 0; }, b);
    case Opcode::kLessEqual:
      return a.apply([](Real x, Real y) -> Real { return x <= y ? 1 : 0; }, b);
    default:
      return a.apply([](Real x, Real y) -> Real { return x == y ? 1 : 0; }, b);
  }
}

// Turns `value`, that of the step before, into that of this one.
template <class Real>
FS_DEVICE void apply(const Step& step, Real* frame, Held<Real>& value) {
  const auto input = [&](Offset offset) {
    Held<Real> held = value;
    if (offset != kInRegisters) held.read(frame + offset * kOffsetUnit);
    return held;
  };
  if (step.opcode == Opcode::kConstant) {
    const auto constant = static_cast<Real>(bit_cast<double>(step.arguments));
    value.apply([=](Real /*x*/) { return constant; });
  } else if (step.opcode < Opcode::kAdd) {
    value = input(step.a);
    apply_unary(step.opcode, value);
  } else if (step.opcode < Opcode::kWhere) {
    const Held<Real> b = input(step.arguments.b);
    value = input(step.a);
    apply_binary(step.opcode, value, b);
  } else {
    const Held<Real> b = input(step.arguments.b);
    const Held<Real> c = input(step.arguments.p);
    value = input(step.a);
    value.apply([](Real x, Real y, Real z) { return x <= 0 ? z : y; }, b, c);
  }
  if (step.out != kInRegisters) value.write(frame + step.out * kOffsetUnit);
}

// A lane meets only its own elements, so a run needs no barrier. The last pack may reach into the
// padding of its slots.
template <class Real>
FS_DEVICE void run_elementwise(const Tile<Real>& tile, const Plan& plan, int first_step) {
  constexpr int kStride = Held<Real>::kStride;
  const int count = tile.size * plan.steps[first_step].width;
  const int end = first_step + plan.steps[first_step].run_length;
#pragma unroll 1
  for (int first = lane_index() * Held<Real>::kPack; first < count; first += 2 * kStride) {
    Held<Real> value{first + kStride < count};
#pragma unroll 1
    for (int i = first_step; i < end; ++i) apply(plan.steps[i], tile.frame + first, value);
  }
}

template <class Real>
FS_DEVICE void run_steps(const Tile<Real>& tile, const Plan& plan) {
#pragma unroll 1
  for (int i = 0; i < plan.num_steps; i += greater<int>(plan.steps[i].run_length, 1)) {
    const Step& step = plan.steps[i];
    if (step.run_length > 0) {
      run_elementwise(tile, plan, i);
    } else if (step.opcode == Opcode::kLoad) {
      load(tile, step, plan);
    } else if (step.opcode == Opcode::kSum) {
      sum(tile, step);
    } else {
      move(tile, step);
    }
    __syncwarp();
  }
}

// Adds the tile to a reduction, and writes the rows that end in it: `piece_row` to `state`, and the
// others to the result. A team of lanes takes an entry, a pack each, and the teams of a narrow
// value combine theirs by a segmented scan.
template <int kPack, class Real, class Combine>
FS_DEVICE void reduce_rows(const Tile<Real>& tile, const Result& result, int64_t piece_row,
                           Real* state, Combine combine) {
  using Totals = Pack<Real, kPack>;
  const auto prepend = [&](const Totals& earlier, Totals& totals) {
#pragma unroll
    for (int k = 0; k < kPack; ++k) totals[k] = combine(earlier[k], totals[k]);
  };
  const int64_t* rows = tile.table(kByRow);
  const Team team = team_for(result.width / kPack);
#pragma unroll 1
  for (int first_feature = 0; first_feature < result.width; first_feature += kWarpSize * kPack) {
    const bool has_feature = first_feature + team.rank() * kPack < result.width;
    const int feature = has_feature ? first_feature + team.rank() * kPack : 0;
    const bool keeps_carry = has_feature && team.index_in_warp() == 0;
    Totals carry{};
    if (keeps_carry) carry = pack_at<kPack>(tile.at(result.carry) + feature);
#pragma unroll 1
    for (int first = 0; first < tile.size; first += team.per_warp()) {
      const bool has_entry = first + team.index_in_warp() < tile.size;
      const int entry = has_entry ? first + team.index_in_warp() : first;
      const int64_t row = rows[entry];
      Totals totals = pack_at<kPack>(tile.at(result.value) + entry * result.width + feature);
      if (keeps_carry && rows[entry - 1] == row) prepend(carry, totals);
#pragma unroll 1
      for (int distance = 1; distance < team.per_warp(); distance *= 2) {
        const Totals earlier = Team{}.from(lane_index() - (distance << team.log_size), totals);
        if (entry - distance >= first && rows[entry - distance] == row) prepend(earlier, totals);
      }
      if (has_entry && has_feature && rows[entry + 1] != row) {
        Real* out = row == piece_row ? state + result.state_offset
                                     : static_cast<Real*>(result.out) + row * result.width;
        pack_at<kPack>(out + feature) = totals;
      }
      const int last_team = lesser(team.per_warp(), tile.size - first) - 1;
      carry =
          last_team == 0 ? totals : Team{}.from((last_team << team.log_size) + team.rank(), totals);
    }
    if (keeps_carry) pack_at<kPack>(tile.at(result.carry) + feature) = carry;
  }
}

template <class Real>
FS_DEVICE void reduce(const Tile<Real>& tile, const Result& result, int64_t piece_row,
                      Real* state) {
  visit_reduction<Real>(result.kind, [&](auto combine) {
    if (!result.format.is_aligned) return reduce_rows<1>(tile, result, piece_row, state, combine);
    reduce_rows<kFullPack<Real>>(tile, result, piece_row, state, combine);
  });
}

}  // namespace fastsparse::cuda::programs
