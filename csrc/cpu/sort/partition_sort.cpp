// A counting sort into many buckets writes all over memory. This one first splits the keys by their
// high bits, and then sorts each partition within the cache.
#include "cpu/sort/partition_sort.h"

#include <bit>

#include "cpu/locality.h"
#include "cpu/sort/counting_sort.h"

namespace fastsparse::cpu {
namespace {

template <bool kHasRow>
using Record = std::array<int32_t, kHasRow ? 3 : 2>;
enum Field : uint8_t { kKey, kPosition, kRow };

template <bool kHasRow>
class PlaceRecord {
 public:
  PlaceRecord(Record<kHasRow>* records, const Csr* pattern, int64_t first, int64_t count)
      : records_(records), first_(first) {
    if constexpr (kHasRow) expand_rows(*pattern, first, first + count, rows_.data());
  }

  FS_INLINE void prefetch(int64_t to) const { cpu::prefetch(records_ + to, 2 * kCacheLine); }

  FS_INLINE void place(int64_t position, int64_t key, int64_t to) const {
    records_[to][kKey] = static_cast<int32_t>(key);
    records_[to][kPosition] = static_cast<int32_t>(position);
    if constexpr (kHasRow) records_[to][kRow] = rows_[position - first_];
  }

 private:
  Record<kHasRow>* records_;
  int64_t first_;
  std::array<int32_t, kWindowEntries> rows_;
};

template <bool kHasRow, class Index>
void finish_partition(const Record<kHasRow>* records, int32_t begin, int32_t end, int32_t* next,
                      int64_t first_key, int64_t end_key, const SortOutputs outputs, Index* order) {
  std::fill(next + first_key, next + end_key, 0);
  for (int32_t i = begin; i < end; ++i) ++next[records[i][kKey]];
  int32_t total = begin;
  for (int64_t key = first_key; key < end_key; ++key) {
    if (outputs.pointers.wanted()) outputs.pointers.set(key, total);
    total += std::exchange(next[key], total);
  }
  for (int64_t i = begin; i < end; i += kCacheLine / sizeof(Index)) {
    prefetch<Prefetch::kToL2>(order + i);
    if constexpr (kHasRow) prefetch<Prefetch::kToL2>(static_cast<Index*>(outputs.row.data) + i);
  }
  for (int32_t i = begin; i < end; ++i) {
    const Record<kHasRow> record = records[i];
    const int32_t to = next[record[kKey]]++;
    order[to] = record[kPosition];
    if constexpr (kHasRow) static_cast<Index*>(outputs.row.data)[to] = record[kRow];
  }
}

template <bool kHasRow>
void sort(Context& context, const IndexArray& keys, int64_t bound, const Csr* pattern,
          const SortOutputs& outputs) {
  const int64_t length = keys.size;
  const int64_t wanted = clamped<int64_t>(length / 8192, 16, 256);
  const auto shift = static_cast<int>(std::bit_width<uint64_t>((bound - 1) / wanted));
  const int64_t num_partitions = ((bound - 1) >> shift) + 1;
  auto* records = context.scratch().allocate<Record<kHasRow>>(length);
  auto* next = context.scratch().allocate<int32_t>(bound);
  std::vector<int32_t> starts(num_partitions + 1);
  CountingSort<int32_t>(context, length, bound, num_partitions)
      .sort(keys, Digit{num_partitions, shift}, {starts.data(), num_partitions + 1, false},
            [&](int64_t first, int64_t count) {
              return PlaceRecord<kHasRow>(records, pattern, first, count);
            });
  context.for_each_task(num_partitions, [&](int64_t part, int /*worker*/) {
    outputs.order.visit([&](auto* order) {
      finish_partition<kHasRow>(records, starts[part], starts[part + 1], next, part << shift,
                                lesser(bound, (part + 1) << shift), outputs, order);
    });
  });
  if (outputs.pointers.wanted()) outputs.pointers.set(bound, length);
}

}  // namespace

bool suits_partition_sort(const IndexArray& keys, int64_t bound) {
  constexpr int64_t kNear = int64_t{1} << 14;
  return bound >= 8 * kNear && keys.size >= bound && !needs_64_bits(keys.size) &&
         is_scattered(keys, 16, kNear);
}

void partition_sort(Context& context, const IndexArray& keys, int64_t bound, const Csr* pattern,
                    const SortOutputs& outputs) {
  (pattern != nullptr ? sort<true> : sort<false>)(context, keys, bound, pattern, outputs);
}

}  // namespace fastsparse::cpu
