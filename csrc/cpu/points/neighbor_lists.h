// Holds each query's neighbours until all are counted, which spares the search a second pass.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace fastsparse::cpu {

class alignas(64) NeighborLists {
 public:
  // `lists` and `counts` have a place for each query.
  NeighborLists(const int32_t** lists, int64_t* counts, int64_t expected, int64_t limit)
      : lists_(lists), counts_(counts), next_size_(expected), left_(limit) {}

  // Returns null if memory has run out, or if the list is suspect.
  int32_t* add(int64_t query, int64_t count);

  // A search with room for only this many neighbours may have cut a list of that length short.
  void suspect_from(int64_t length) { suspect_length_ = length; }
  bool is_out_of_memory() const { return is_out_of_memory_; }
  int64_t num_added() const { return num_added_; }

 private:
  bool grow(int64_t count);

  const int32_t** lists_;
  int64_t* counts_;
  int64_t next_size_;
  int64_t left_;
  std::vector<std::unique_ptr<int32_t[]>> chunks_;
  int32_t* free_ = nullptr;
  int64_t room_ = -1;
  int64_t suspect_length_ = INT64_MAX;
  int64_t num_added_ = 0;
  bool is_out_of_memory_ = false;
};

}  // namespace fastsparse::cpu
