// How the steps of a message program reach their rows. All program_*.cpp here are compiled without
// contraction.
#pragma once

#include "cpu/messages/program_steps.h"
#include "cpu/simd/pack.h"

namespace fastsparse::cpu::FS_ISA {

template <class T>
using Full = Pack<T, kFullPack<T>>;

struct Counting {
  int64_t numbers[kLongestBlock] = {};

  constexpr Counting() {
    for (int64_t i = 0; i < kLongestBlock; ++i) numbers[i] = i;
  }
};

inline constexpr Counting kCounting;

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

// Calls body<Pack>(out, input) for each entry, with the widest pack that fits a run.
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

}  // namespace fastsparse::cpu::FS_ISA
