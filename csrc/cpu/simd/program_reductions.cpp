// The steps of a message program that reduce a value over entries.
#include "cpu/simd/functions.h"
#include "cpu/simd/program_rows.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

// Reduces each segment of a block, in tiles of columns whose results stay in registers.
template <class T, ProgramResult::Kind kKind, Term kTerm>
class Reduction {
 public:
  static void run(const Step& step, const Block& block) {
    const int64_t width = step.length;
    if (kTerm == Term::kValue && width < P::kSize) {
      return visit_widest_pack<T, P::kSize / 2>(
          width, [&]<class Part>() FS_INLINE_LAMBDA { reduce_narrow<Part>(step, block); });
    }
    int64_t at = 0;
    while (at + kLongestTile * P::kSize <= width) at = reduce_tile<kLongestTile>(step, block, at);
    if (at + 4 * P::kSize <= width) at = reduce_tile<4>(step, block, at);
    if (at + 2 * P::kSize <= width) at = reduce_tile<2>(step, block, at);
    while (at < width) at = reduce_tile<1>(step, block, at);
  }

 private:
  using Kind = ProgramResult::Kind;
  using P = Full<T>;
  using Values = typename P::Values;

  static constexpr T kEmpty = kKind == Kind::kSum   ? 0
                              : kKind == Kind::kMin ? kInfinite<T>
                                                    : -kInfinite<T>;

  template <class V>
  FS_INLINE static V joined(V total, V value) {
    if constexpr (kKind == Kind::kSum) return total + value;
    return kKind == Kind::kMin ? minimum(value, total) : maximum(value, total);
  }

  // Calls reduce(segment, its row of the output).
  template <class Reduce>
  FS_INLINE static void for_each_segment(const Step& step, const Block& block,
                                         const Reduce& reduce) {
    const Segment whole{.end = static_cast<int32_t>(block.size), .continues = true};
    const Segment* segment = step.is_total ? &whole : block.segments;
    const Segment* end = segment + (step.is_total ? 1 : block.num_segments);
    const int64_t state_row = step.is_total ? 0 : block.state_row;
    std::byte* state = step.is_total ? block.totals : block.state;
    for (; segment != end; ++segment) {
      std::byte* out = segment->row == state_row ? state + step.state_offset
                                                 : step.out.data + segment->row * step.out.stride;
      reduce(*segment, reinterpret_cast<T*>(out));
    }
  }

  // In two packs, which overlap. The value lies in the frame, row after row.
  template <class Part>
  FS_INLINE static void reduce_narrow(const Step& step, const Block& block) {
    const int64_t width = Part::kSize == 1 ? 1 : step.length;
    const int64_t last = width - Part::kSize;
    const T* values = Rows<T>(step.inputs[0], block)[0];
    for_each_segment(step, block, [&](Segment segment, T* out) FS_INLINE_LAMBDA {
      auto front = segment.continues ? Part::load(out) : Part::all(kEmpty);
      auto back = segment.continues ? Part::load(out + last) : Part::all(kEmpty);
      for (int64_t entry = segment.begin; entry < segment.end; ++entry) {
        front = joined(front, Part::load(values + entry * width));
        back = joined(back, Part::load(values + entry * width + last));
      }
      Part::store(out, front);
      if (last > 0) Part::store(out + last, back);
    });
  }

  // Returns where the tile ends.
  template <int kPacks>
  FS_INLINE static int64_t reduce_tile(const Step& step, const Block& block, int64_t at) {
    const int64_t end = at + kPacks * P::kSize;
    if constexpr (kTerm == Term::kScaled && kPacks > 1) {
      if (at >> step.shift != (end - 1) >> step.shift) {
        reduce_packs<kPacks, true>(step, block, at);
        return end;
      }
    }
    reduce_packs<kPacks, false>(step, block, at);
    return end;
  }

  // A pack that would pass the end of the row moves back, and keeps the lanes that it overlaps.
  template <int kPacks, bool kFactorsDiffer>
  [[gnu::noinline]] static void reduce_packs(const Step& step, const Block& block, int64_t first) {
    const int64_t at = lesser<int64_t>(first, step.length - P::kSize);
    const auto is_new = P::lane_numbers() >= static_cast<typename P::Integer>(first - at);
    const Rows<T> firsts(step.inputs[0], block, at);
    const Rows<T> seconds(step.inputs[kTerm == Term::kValue ? 0 : 1], block,
                          kTerm == Term::kScaled ? at >> step.shift : at);
    const Fetcher fetch(step, block, first == 0);
    // A tile starts at a multiple of its length, so at a factor's first element if it has several.
    const int shift = step.shift;
    for_each_segment(step, block, [&](Segment segment, T* row) FS_INLINE_LAMBDA {
      T* out = row + at;
      Values totals[kPacks];
      FS_UNROLL
      for (int i = 0; i < kPacks; ++i) {
        totals[i] = segment.continues ? P::load(out + i * P::kSize) : P::all(kEmpty);
      }
      for (int64_t entry = segment.begin; entry < segment.end; ++entry) {
        fetch(entry);
        const T* a = firsts[entry];
        const T* b = seconds[entry];
        FS_UNROLL
        for (int i = 0; i < kPacks; ++i) {
          const Values value = P::load(a + i * P::kSize);
          if constexpr (kTerm == Term::kValue) {
            totals[i] = joined(totals[i], value);
          } else if constexpr (kTerm == Term::kProduct) {
            totals[i] = P::multiply_add(value, P::load(b + i * P::kSize), totals[i]);
          } else {
            const T factor = b[kFactorsDiffer ? (i * P::kSize) >> shift : 0];
            totals[i] = P::multiply_add(value, P::all(factor), totals[i]);
          }
        }
      }
      if (kPacks == 1 && at < first) totals[0] = is_new ? totals[0] : P::load(out);
      FS_UNROLL
      for (int i = 0; i < kPacks; ++i) P::store(out + i * P::kSize, totals[i]);
    });
  }
};

template <class T>
void scatter_add(const Step& step, const Block& block) {
  const Rows<T> outs(step.out, block);
  const Rows<T> inputs(step.inputs[0], block);
  const Fetcher fetch(step, block);
  visit_widest_pack<T>(step.length, [&]<class P>() FS_INLINE_LAMBDA {
    const int64_t last = step.length - P::kSize;
    for (int64_t entry = 0, count = block.size; entry < count; ++entry) {
      fetch(entry);
      T* out = outs[entry];
      const T* input = inputs[entry];
      // The last pack may overlap another, so it is read first.
      const auto tail = P::load(out + last) + P::load(input + last);
      for (int64_t at = 0; at < last; at += P::kSize) {
        P::store(out + at, P::load(out + at) + P::load(input + at));
      }
      P::store(out + last, tail);
    }
  });
}

template <class T>
void add_totals(const std::byte* totals, Span elements, double* __restrict sums) {
  const T* __restrict parts = reinterpret_cast<const T*>(totals);
  for (int64_t i = elements.begin; i < elements.end; ++i) sums[i] += parts[i];
}

using Kind = ProgramResult::Kind;

template <class T>
constexpr ReductionSteps kSteps{.sum = {Reduction<T, Kind::kSum, Term::kValue>::run,
                                        Reduction<T, Kind::kSum, Term::kProduct>::run,
                                        Reduction<T, Kind::kSum, Term::kScaled>::run},
                                .min = Reduction<T, Kind::kMin, Term::kValue>::run,
                                .max = Reduction<T, Kind::kMax, Term::kValue>::run,
                                .scatter_add = scatter_add<T>,
                                .add_totals = add_totals<T>};

}  // namespace

extern constinit const ReductionSteps kReductionSteps[] = {kSteps<float>, kSteps<double>};

}  // namespace fastsparse::cpu::FS_ISA
