#include "cpu/points/neighbor_lists.h"

#include <algorithm>
#include <new>

#include "cpu/huge_pages.h"
#include "cpu/points/inner_loops.h"

namespace fastsparse::cpu {

int32_t* NeighborLists::add(int64_t query, int64_t count) {
  if (count >= suspect_length_) return nullptr;
  if (count > room_ && !grow(count)) {
    is_out_of_memory_ = true;
    return nullptr;
  }
  ++num_added_;
  int32_t* list = free_;
  lists_[query] = list;
  counts_[query] = count;
  free_ += count;
  room_ -= count;
  return list;
}

bool NeighborLists::grow(int64_t count) {
  if (count > left_) return false;
  const int64_t size = clamped(next_size_, count, left_);
  try {
    chunks_.push_back(std::make_unique_for_overwrite<int32_t[]>(size));
  } catch (const std::bad_alloc&) {  // which must not leave a thread
    return false;
  }
  free_ = chunks_.back().get();
  advise_huge_pages(free_, size * int64_t{sizeof(int32_t)});
  room_ = size;
  left_ -= size;
  next_size_ = 2 * size;
  return true;
}

int32_t* add_list(NeighborLists& lists, int64_t query, int64_t count) {
  return lists.add(query, count);
}

template <class Real>
void sort_least(Candidate<Real>* candidates, int64_t count, int64_t least) {
  std::nth_element(candidates, candidates + least, candidates + count);
  std::sort(candidates, candidates + least);
}

template void sort_least(Candidate<float>*, int64_t, int64_t);
template void sort_least(Candidate<double>*, int64_t, int64_t);

void sort_indices(int32_t* indices, int64_t count) {
  std::sort(indices, indices + count);
}

}  // namespace fastsparse::cpu
