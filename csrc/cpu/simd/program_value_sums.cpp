// The steps of a message program that sum over an axis of a value.
#include "cpu/simd/dot.h"
#include "cpu/simd/program_rows.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T>
void add_runs(const Step& step, const Block& block) {
  const int64_t length = step.length;
  const int64_t runs = step.runs;
  const int64_t repeats = step.repeats;
  move_runs<T>(step, block, [=]<class P>(T* out, const T* input) FS_INLINE_LAMBDA {
    for (int64_t run = 0; run < runs; ++run, out += length, input += repeats * length) {
      cover<P>(out, length, [&](int64_t at) FS_INLINE_LAMBDA {
        auto sum = P::load(input + at);
        for (int64_t repeat = 1; repeat < repeats; ++repeat) {
          sum += P::load(input + repeat * length + at);
        }
        return sum;
      });
    }
  });
}

// Adds up four runs at a time, each kPacks long if that is not 0. The product is rounded, so that a
// sum is the same whether or not it took the product over.
template <class P, Term kTerm, int kPacks>
[[gnu::noinline]] void add_within_runs_of(const Step& step, const Block& block) {
  using T = typename P::Element;
  using Values = typename P::Values;
  const Rows<T> firsts(step.inputs[0], block);
  const Rows<T> seconds(step.inputs[kTerm == Term::kProduct ? 1 : 0], block);
  const Fetcher fetch(step, block);
  const int64_t length = kPacks > 0 ? kPacks * P::kSize : step.length;
  const int64_t whole = length / P::kSize * P::kSize;
  const auto is_new =
      P::lane_numbers() >= static_cast<typename P::Integer>(P::kSize - (length - whole));
  const auto partial_sums = [&](const T* a, const T* b) FS_INLINE_LAMBDA {
    const auto term = [&](int64_t at) FS_INLINE_LAMBDA {
      return kTerm == Term::kProduct ? P::load(a + at) * P::load(b + at) : P::load(a + at);
    };
    Values sum = term(0);
    if constexpr (kPacks > 0) {
      FS_UNROLL
      for (int i = 1; i < kPacks; ++i) sum += term(i * P::kSize);
    } else {
      for (int64_t at = P::kSize; at < whole; at += P::kSize) sum += term(at);
      if (whole < length) sum += is_new ? term(length - P::kSize) : Values{};
    }
    return folded<4, T, P::kLanes>(sum);
  };

  const int64_t runs = step.runs;
  const int64_t count = step.out.stride == 0 ? 1 : block.size;
  T* out = FrameRows<T>(step, block)[0];
  Vector<T, 4> quads[4] = {};
  const auto store_four = [&]() FS_INLINE_LAMBDA {
    const auto sums = sums_of_lanes(quads);
    __builtin_memcpy(out, &sums, sizeof(sums));
    out += 4;
  };
  if (runs % 4 == 0) {
    for (int64_t entry = 0; entry < count; ++entry) {
      fetch(entry);
      const T* a = firsts[entry];
      const T* b = seconds[entry];
      for (int64_t run = 0; run < runs; run += 4, a += 4 * length, b += 4 * length) {
        FS_UNROLL
        for (int i = 0; i < 4; ++i) quads[i] = partial_sums(a + i * length, b + i * length);
        store_four();
      }
    }
    return;
  }
  // Here a group of four goes on into the next entry. The frame has room for a whole last one.
  for (int64_t entry = 0, run = 0; entry < count;) {
    FS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (entry == count) break;
      if (run == 0) fetch(entry);
      quads[i] = partial_sums(firsts[entry] + run * length, seconds[entry] + run * length);
      if (++run < runs) continue;
      run = 0;
      ++entry;
    }
    store_four();
  }
}

template <class T, Term kTerm>
void add_within_runs(const Step& step, const Block& block) {
  using P = Full<T>;
  if constexpr (kTerm == Term::kProduct && sizeof(T) == 4) {
    if (step.length == P::kSize) return add_within_runs_of<P, kTerm, 1>(step, block);
    if (step.length == 2 * P::kSize) return add_within_runs_of<P, kTerm, 2>(step, block);
    if (step.length == 4 * P::kSize) return add_within_runs_of<P, kTerm, 4>(step, block);
    if (step.length == 8 * P::kSize) return add_within_runs_of<P, kTerm, 8>(step, block);
  }
  if constexpr (kTerm == Term::kProduct) {
    add_within_runs_of<P, kTerm, 0>(step, block);
  } else {
    visit_widest_pack<T>(step.length, [&]<class Part>() FS_INLINE_LAMBDA {
      add_within_runs_of<Part, kTerm, 0>(step, block);
    });
  }
}

template <class T>
constexpr ValueSumSteps kSteps{
    .add_runs = add_runs<T>,
    .add_within_runs = {add_within_runs<T, Term::kValue>, add_within_runs<T, Term::kProduct>}};

}  // namespace

extern constinit const ValueSumSteps kValueSumSteps[] = {kSteps<float>, kSteps<double>};

}  // namespace fastsparse::cpu::FS_ISA
