// The steps of a message program. This file is compiled without contraction.
#include <utility>

#include "cpu/messages/program_steps.h"
#include "cpu/simd/dot.h"
#include "cpu/simd/functions.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T>
using Full = Pack<T, kFullPack<T>>;

struct Counting {
  int64_t numbers[kLongestBlock] = {};

  constexpr Counting() {
    for (int64_t i = 0; i < kLongestBlock; ++i) numbers[i] = i;
  }
};

constexpr Counting kCounting;

#define FS_INLINE_LAMBDA __attribute__((always_inline))

// A place's row for each entry of a block, from one column on.
template <class T>
class Rows {
 public:
  FS_INLINE Rows(const Place& place, const Block& block, int64_t column = 0)
      : data_((place.slot == Place::kNoSlot ? place.data : block.frame) + place.offset +
              column * sizeof(T)),
        stride_(place.stride) {
    if (place.access == kByEntry) {
      data_ += block.first_entry * stride_;
    } else if (place.access != kWhole) {
      index_ = block.staged + staged_at(place.access);
    }
    asm("" : "+r"(data_));  // or the compiler adds up its parts again for each entry
  }

  FS_INLINE T* operator[](int64_t entry) const {
    return reinterpret_cast<T*>(data_ + index_[entry] * stride_);
  }

  // The same without a multiplication, where the rows are the elements of a vector.
  FS_INLINE bool is_vector() const { return stride_ == sizeof(T); }
  FS_INLINE T element(int64_t entry) const { return reinterpret_cast<T*>(data_)[index_[entry]]; }

 private:
  std::byte* data_ = nullptr;
  int64_t stride_;
  const int64_t* index_ = kCounting.numbers;
};

// The same for a step's own value, which lies in the frame.
template <class T>
class FrameRows {
 public:
  FS_INLINE FrameRows(const Step& step, const Block& block)
      : data_(block.frame + step.out.offset), stride_(step.out.stride) {}

  FS_INLINE T* operator[](int64_t entry) const {
    return reinterpret_cast<T*>(data_ + entry * stride_);
  }

 private:
  std::byte* data_;
  int64_t stride_;
};

// Most steps have one Fetch at most, so the first is kept in registers.
class Fetcher {
 public:
  FS_INLINE Fetcher(const Step& step, const Block& block, bool is_wanted = true)
      : step_(step), staged_(block.staged) {
    if (is_wanted && step.num_fetches > 0) first_ = step.fetches[0];
    has_more_ = step.num_fetches > 1;
    first_rows_ = staged_ + first_.ahead;
  }

  FS_INLINE void operator()(int64_t entry) const {
    if (first_.num_lines == 0) return;
    fetch_lines(first_, first_rows_[entry]);
    if (!has_more_) return;
    for (int i = 1; i < step_.num_fetches; ++i) {
      fetch_lines(step_.fetches[i], staged_[step_.fetches[i].ahead + entry]);
    }
  }

 private:
  FS_INLINE static void fetch_lines(const Fetch& fetch, int64_t row) {
    const std::byte* lines = fetch.data + row * fetch.stride;
    prefetch(lines);
    if (fetch.num_lines >= 4) {
      FS_UNROLL
      for (int line = 1; line < 4; ++line) prefetch(lines, line * kCacheLine);
      if (fetch.num_lines > 4) prefetch(lines, 4 * kCacheLine);
    } else if (fetch.num_lines > 1) {
      prefetch(lines, kCacheLine);
      if (fetch.num_lines > 2) prefetch(lines, 2 * kCacheLine);
    }
  }

  const Step& step_;
  const int64_t* staged_;
  Fetch first_;
  const int64_t* first_rows_;
  bool has_more_;
};

// Stores value(position) to out[position] for packs that cover a length, for which P is the widest
// that fits. The last pack may overlap another. The values of kUnroll packs are computed together.
template <class P, int kUnroll = 1, class Value>
FS_INLINE void cover(typename P::Element* out, int64_t length, const Value& value) {
  if constexpr (P::kSize < kFullPack<typename P::Element>) {
    P::store(out, value(0));
    if (length > P::kSize) P::store(out + length - P::kSize, value(length - P::kSize));
  } else {
    int64_t at = 0;
    for (; kUnroll > 1 && at + kUnroll * P::kSize <= length; at += kUnroll * P::kSize) {
      typename P::Values values[kUnroll];
      FS_UNROLL
      for (int i = 0; i < kUnroll; ++i) values[i] = value(at + i * P::kSize);
      FS_UNROLL
      for (int i = 0; i < kUnroll; ++i) P::store(out + at + i * P::kSize, values[i]);
    }
    for (; at < length; at += P::kSize) {
      const int64_t position = lesser(at, length - P::kSize);
      P::store(out + position, value(position));
    }
  }
}

template <class T, Opcode kOpcode, class Values>
FS_INLINE Values apply(Values a, Values b, Values c) {
  using F = Functions<T>;
  using enum Opcode;
  const Values one = Full<T>::all(1);
  if constexpr (kOpcode == kNeg) return -a;
  if constexpr (kOpcode == kAbs) return F::abs(a);
  if constexpr (kOpcode == kFloor) return F::floor(a);
  if constexpr (kOpcode == kSqrt) return F::sqrt(a);
  if constexpr (kOpcode == kExp) return F::exp(a);
  if constexpr (kOpcode == kExpm1) return F::expm1(a);
  if constexpr (kOpcode == kLog) return F::log(a);
  if constexpr (kOpcode == kLog1p) return F::log1p(a);
  if constexpr (kOpcode == kSin) return F::sin(a);
  if constexpr (kOpcode == kCos) return F::cos(a);
  if constexpr (kOpcode == kTanh) return F::tanh(a);
  if constexpr (kOpcode == kSigmoid) return F::sigmoid(a);
  if constexpr (kOpcode == kErf) return F::erf(a);
  if constexpr (kOpcode == kAdd) return a + b;
  if constexpr (kOpcode == kSub) return a - b;
  if constexpr (kOpcode == kMul) return a * b;
  if constexpr (kOpcode == kDiv) return a / b;
  if constexpr (kOpcode == kPow) return F::pow(a, b);
  if constexpr (kOpcode == kMinimum) return minimum(a, b);
  if constexpr (kOpcode == kMaximum) return maximum(a, b);
  if constexpr (kOpcode == kLess) return a < b ? one : Values{};
  if constexpr (kOpcode == kLessEqual) return a <= b ? one : Values{};
  if constexpr (kOpcode == kEqual) return a == b ? one : Values{};
  if constexpr (kOpcode == kWhere) return a <= 0 ? c : b;
}

template <class T, Opcode kOpcode>
void elementwise(const Step& step, const Block& block) {
  using P = Full<T>;
  constexpr int kInputs = num_inputs(kOpcode);
  // A function is a long chain, and several of them side by side fill the processor. Those that
  // call libm gain nothing.
  constexpr bool kIsFunction = Opcode::kExp <= kOpcode && kOpcode <= Opcode::kErf;
  constexpr int kUnroll = kOpcode == Opcode::kPow || (kIsFunction && sizeof(T) == 8) ? 1 : 4;
  const FrameRows<T> outs(step, block);
  const Rows<T> firsts(step.inputs[0], block);
  const Rows<T> seconds(step.inputs[lesser(1, kInputs - 1)], block);
  const Rows<T> thirds(step.inputs[kInputs - 1], block);
  const Fetcher fetch(step, block);
  const int64_t count = step.is_flat ? 1 : block.size;
  const int64_t length =
      step.is_flat ? ceil_div(block.size * step.length, P::kSize) * P::kSize : step.length;
  for (int64_t entry = 0; entry < count; ++entry) {
    fetch(entry);
    T* out = outs[entry];
    const T* a = firsts[entry];
    const T* b = seconds[entry];
    const T* c = thirds[entry];
    cover<P, kUnroll>(out, length, [&](int64_t at) FS_INLINE_LAMBDA {
      return apply<T, kOpcode>(P::load(a + at), P::load(b + at), P::load(c + at));
    });
  }
}

template <class T>
void scale(const Step& step, const Block& block) {
  using P = Full<T>;
  const FrameRows<T> outs(step, block);
  const Rows<T> values(step.inputs[0], block);
  const Rows<T> factors(step.inputs[1], block);
  const Fetcher fetch(step, block);
  const int64_t length = step.length;
  const int shift = step.shift;
  for (int64_t entry = 0, count = block.size; entry < count; ++entry) {
    fetch(entry);
    T* out = outs[entry];
    const T* a = values[entry];
    const T* b = factors[entry];
    cover<P, 4>(out, length,
                [&](int64_t at) FS_INLINE_LAMBDA { return P::load(a + at) * b[at >> shift]; });
  }
}

template <class P>
FS_INLINE typename P::Values load_bytes(const uint8_t* bytes) {
  Vector<int32_t, P::kLanes> integers{};
  FS_UNROLL
  for (int lane = 0; lane < P::kLanes; ++lane) integers[lane] = bytes[lane];
  return __builtin_convertvector(integers, typename P::Values);
}

template <class From, class To>
void convert(const Step& step, const Block& block) {
  const Rows<To> outs(step.out, block);
  const Rows<From> inputs(step.inputs[0], block);
  const Fetcher fetch(step, block);
  const int64_t count = step.is_flat ? 1 : block.size;
  const int64_t length = step.is_flat ? block.size * step.length : step.length;
  const auto converted = [](From x) FS_INLINE_LAMBDA {
    return narrow<To>(static_cast<Accumulator<To>>(widen(x)));
  };
  if (length == 1 && step.out.slot != Place::kNoSlot && inputs.is_vector()) {
    To* out = outs[0];
#pragma GCC unroll 4
    for (int64_t entry = 0; entry < count; ++entry) out[entry] = converted(inputs.element(entry));
  } else if (length == 1) {
    for (int64_t entry = 0; entry < count; ++entry) *outs[entry] = converted(*inputs[entry]);
  } else if constexpr (std::is_same_v<Accumulator<From>, Accumulator<To>>) {
    visit_widest_pack<From>(length, [&]<class P>() FS_INLINE_LAMBDA {
      for (int64_t entry = 0; entry < count; ++entry) {
        fetch(entry);
        const From* input = inputs[entry];
        cover<Pack<To, P::kSize>>(outs[entry], length,
                                  [&](int64_t at) FS_INLINE_LAMBDA { return P::load(input + at); });
      }
    });
  } else {
    for (int64_t entry = 0; entry < count; ++entry) {
      fetch(entry);
      To* __restrict out = outs[entry];
      const From* __restrict input = inputs[entry];
      int64_t at = 0;
      if constexpr (std::is_same_v<From, uint8_t>) {
        using P = Full<To>;
        for (; at + P::kSize <= length; at += P::kSize)
          P::store(out + at, load_bytes<P>(input + at));
      }
      for (; at < length; ++at) out[at] = converted(input[at]);
    }
  }
}

template <class T>
void stream(const Step& step, const Block& block) {
  using P = Full<T>;
  const Rows<T> outs(step.out, block);
  const Rows<T> inputs(step.inputs[0], block);
  const Fetcher fetch(step, block);
  const int64_t length = step.length;
  for (int64_t entry = 0, count = block.size; entry < count; ++entry) {
    fetch(entry);
    T* out = outs[entry];
    const T* input = inputs[entry];
    for (int64_t at = 0; at < length; at += P::kSize) P::stream(out + at, P::load(input + at));
  }
}

// Calls body<Pack>(out, input, step) for each entry, with the widest pack that fits a run.
template <class T, class Body>
FS_INLINE void move_runs(const Step& step, const Block& block, const Body& body) {
  const FrameRows<T> outs(step, block);
  const Rows<T> inputs(step.inputs[0], block);
  const Fetcher fetch(step, block);
  visit_widest_pack<T>(step.length, [&]<class P>() FS_INLINE_LAMBDA {
    for (int64_t entry = 0, count = block.size; entry < count; ++entry) {
      fetch(entry);
      body.template operator()<P>(outs[entry], inputs[entry]);
    }
  });
}

template <class T>
void copy(const Step& step, const Block& block) {
  const int64_t length = step.length;
  const int64_t runs = step.runs;
  const int64_t repeats = step.repeats;
  const int64_t input_pitch = step.input_pitch;
  const int64_t out_pitch = step.out_pitch;
  move_runs<T>(step, block, [=]<class P>(T* out, const T* input) FS_INLINE_LAMBDA {
    for (int64_t run = 0; run < runs; ++run, out += out_pitch, input += input_pitch) {
      for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        cover<P>(out + repeat * length, length,
                 [&](int64_t at) FS_INLINE_LAMBDA { return P::load(input + at); });
      }
    }
  });
}

template <class T>
void spread(const Step& step, const Block& block) {
  const int64_t length = step.length;
  const int64_t runs = step.runs;
  move_runs<T>(step, block, [=]<class P>(T* out, const T* input) FS_INLINE_LAMBDA {
    for (int64_t run = 0; run < runs; ++run, out += length) {
      const auto values = P::all(input[run]);
      cover<P>(out, length, [&](int64_t /*at*/) FS_INLINE_LAMBDA { return values; });
    }
  });
}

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
    std::byte* data = block.state != nullptr ? block.state + step.state_offset : step.out.data;
    const int64_t stride = block.state != nullptr ? 0 : step.out.stride;
    const Segment* end = block.segments + block.num_segments;
    for (const Segment* segment = block.segments; segment != end; ++segment) {
      reduce(*segment, reinterpret_cast<T*>(data + segment->row * stride));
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

template <class T, Opcode kOpcode>
constexpr StepFn elementwise_if_any() {
  if constexpr (kOpcode >= Opcode::kNeg) return elementwise<T, kOpcode>;
  return nullptr;
}

template <class T, int... kOpcodes>
constexpr ProgramKernels kernels_of(std::integer_sequence<int, kOpcodes...> /*opcodes*/) {
  using Kind = ProgramResult::Kind;
  return {.lanes = kFullPack<T>,
          .load = {convert<float, T>, convert<double, T>, convert<Half, T>, convert<BFloat16, T>,
                   convert<uint8_t, T>},
          .store = {convert<T, float>, convert<T, double>, convert<T, Half>, convert<T, BFloat16>},
          .stream = stream<T>,
          .copy = copy<T>,
          .spread = spread<T>,
          .add_runs = add_runs<T>,
          .add_within_runs = {add_within_runs<T, Term::kValue>, add_within_runs<T, Term::kProduct>},
          .scale = scale<T>,
          .sum = {Reduction<T, Kind::kSum, Term::kValue>::run,
                  Reduction<T, Kind::kSum, Term::kProduct>::run,
                  Reduction<T, Kind::kSum, Term::kScaled>::run},
          .min = Reduction<T, Kind::kMin, Term::kValue>::run,
          .max = Reduction<T, Kind::kMax, Term::kValue>::run,
          .elementwise = {elementwise_if_any<T, static_cast<Opcode>(kOpcodes)>()...}};
}

template <class T>
constexpr ProgramKernels kKernelsOf = kernels_of<T>(std::make_integer_sequence<int, kNumOpcodes>{});

}  // namespace

extern constinit const ProgramKernels* const kProgramKernels[] = {&kKernelsOf<float>,
                                                                  &kKernelsOf<double>};

}  // namespace fastsparse::cpu::FS_ISA
