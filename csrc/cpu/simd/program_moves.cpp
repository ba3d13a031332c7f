// The steps of a message program that load, store and rearrange values.
#include "cpu/simd/program_rows.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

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

template <class T>
void defer(const Step& step, const Block& block) {
  const Rows<T> inputs(step.inputs[0], block);
  const Fetcher fetch(step, block);
  const int64_t length = step.length;
  const int64_t stride = step.out.stride;
  std::byte* out = block.deferred + step.out.offset;
  visit_widest_pack<T>(length, [&]<class P>() FS_INLINE_LAMBDA {
    for (int64_t entry = 0, count = block.size; entry < count; ++entry, out += stride) {
      fetch(entry);
      const T* input = inputs[entry];
      cover<P, 4>(reinterpret_cast<T*>(out), length,
                  [&](int64_t at) FS_INLINE_LAMBDA { return P::load(input + at); });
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
constexpr MoveSteps kSteps{
    .load = {convert<float, T>, convert<double, T>, convert<Half, T>, convert<BFloat16, T>,
             convert<uint8_t, T>},
    .store = {convert<T, float>, convert<T, double>, convert<T, Half>, convert<T, BFloat16>},
    .stream = stream<T>,
    .defer = defer<T>,
    .copy = copy<T>,
    .spread = spread<T>};

}  // namespace

extern constinit const MoveSteps kMoveSteps[] = {kSteps<float>, kSteps<double>};

}  // namespace fastsparse::cpu::FS_ISA
