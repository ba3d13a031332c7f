// The two algorithms taken from CUB, which is slow to compile and so stays in one file.
#pragma once

#include <cstdint>

#include "cuda/context.h"

namespace fastsparse::cuda {

template <class Word>
struct KeyedValues {
  Word* keys;
  Word* values;
};

// A stable sort on the low `bits` bits of the keys, for uint32_t and uint64_t. It overwrites
// `pairs`, and the result lies either there or in scratch memory.
template <class Word>
KeyedValues<Word> radix_sort(Context& context, KeyedValues<Word> pairs, int64_t count, int bits);

// Replaces each number by the sum of those before it.
void exclusive_sum(Context& context, int64_t* numbers, int64_t count);

}  // namespace fastsparse::cuda
