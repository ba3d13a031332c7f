#include "cuda/coordinates.cuh"
#include "cuda/faults.cuh"
#include "cuda/kernels.h"
#include "cuda/pack.cuh"

namespace fastsparse::cuda {
namespace {

template <class Word>
FS_DEVICE Word repeated_bytes(uint8_t byte) {
  Word word;
  __builtin_memset(&word, byte, sizeof(word));
  return word;
}

// The strides of `problem` count words here.
template <class Word>
__global__ void gather_kernel(Gather problem, Box words, FaultSink faults) {
  if (!words.contains(thread_index())) return;
  const Coordinates at = words.coordinates(thread_index());
  const int64_t source = problem.index[at.row];
  Word word = repeated_bytes<Word>(0);
  if (in_range(source, problem.num_rows)) {
    word = __ldg(static_cast<const Word*>(problem.x.data) + problem.x.offset(at.slice, source) +
                 at.column);
  } else if (source != kNoIndex || !problem.allows_gaps) {
    checked_index(problem.index, at.row, problem.num_rows, faults);
    if (problem.floating) word = repeated_bytes<Word>(0xff);
  }
  static_cast<Word*>(problem.out.data)[problem.out.offset(at.slice, at.row) + at.column] = word;
}

}  // namespace

void run(Context& context, const Gather& problem) {
  const int64_t bytes = problem.element_bytes;
  const int word_bytes = lesser(widest_row_access(problem.x, problem.width, bytes),
                                widest_row_access(problem.out, problem.width, bytes));
  const auto in_words = [&](int64_t elements) { return elements * bytes / word_bytes; };
  Gather words = problem;
  words.x = {problem.x.data, in_words(problem.x.slice_stride), in_words(problem.x.row_stride)};
  words.out = {problem.out.data, in_words(problem.out.slice_stride),
               in_words(problem.out.row_stride)};
  const Box box(problem.num_slices, problem.index.size, in_words(problem.width));
  visit_word(word_bytes, [&]<class Word>() {
    launch(context, gather_kernel<Word>, box.threads(), words, box, context.faults());
  });
}

}  // namespace fastsparse::cuda
