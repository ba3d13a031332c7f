#include "cpu/prepared/blob.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "cpu/prefetch.h"
#include "cpu/prepared/prepared.h"

namespace fastsparse::cpu::prepared {
namespace {

constexpr uint64_t kMagic = 0x6673'7072'6570'0002;

auto arrays_of(auto& arrays) {
  return std::tie(arrays.in_order, arrays.reordered, arrays.lengths, arrays.segments, arrays.parts,
                  arrays.bundles, arrays.bundle_columns, arrays.masks, arrays.blocks,
                  arrays.block_columns, arrays.runs, arrays.slots);
}

constexpr size_t kNumArrays = std::tuple_size_v<decltype(arrays_of(std::declval<Form&>()))>;

struct Header {
  uint64_t magic;
  int64_t num_rows;
  int64_t num_cols;
  int64_t num_entries;
  int64_t num_columns;
  int64_t least_reordered_bytes;
  std::array<uint32_t, kNumArrays> counts;
};

// Gives out the room behind the header, each array on a line of its own and with its padding.
class Cursor {
 public:
  template <class T>
  int64_t take(int64_t count) {
    const int64_t offset = ceil_div(end_, kCacheLine) * kCacheLine;
    end_ = offset + (count + kPadding) * int64_t{sizeof(T)};
    return offset;
  }

  int64_t end() const { return end_; }

 private:
  int64_t end_ = sizeof(Header);
};

void for_each_array(auto& arrays, const auto& visitor) {
  size_t number = 0;
  std::apply([&](auto&... array) { (visitor(array, number++), ...); }, arrays_of(arrays));
}

}  // namespace

int64_t blob_bytes(const Plan& plan) {
  Cursor cursor;
  for_each_array(plan,
                 [&]<class T>(const List<T>& list, size_t) { cursor.take<T>(std::ssize(list)); });
  cursor.take<uint32_t>(plan.num_columns);
  return cursor.end();
}

uint32_t* write_blob(const Csr& csr, const Plan& plan, void* data) {
  Header header{kMagic,
                csr.num_rows,
                csr.num_cols,
                csr.num_entries,
                plan.num_columns,
                plan.least_reordered_bytes,
                {}};
  Cursor cursor;
  const auto padded_room = [&]<class T>(int64_t count) {
    auto* first = reinterpret_cast<T*>(static_cast<std::byte*>(data) + cursor.take<T>(count));
    std::fill_n(first + count, kPadding, T{});
    return first;
  };
  for_each_array(plan, [&]<class T>(const List<T>& list, size_t number) {
    header.counts[number] = u32(std::ssize(list));
    std::ranges::copy(list, padded_room.operator()<T>(std::ssize(list)));
  });
  *static_cast<Header*>(data) = header;
  return padded_room.operator()<uint32_t>(plan.num_columns);
}

std::optional<Form> open(const void* data, int64_t bytes) {
  const auto* header = static_cast<const Header*>(data);
  if (bytes < int64_t{sizeof(Header)} || header->magic != kMagic) return std::nullopt;
  Form form{{.least_reordered_bytes = header->least_reordered_bytes},
            {},
            header->num_rows,
            header->num_cols,
            header->num_entries};
  Cursor cursor;
  const auto find = [&]<class T>(View<T>& view, int64_t count) {
    view = {reinterpret_cast<const T*>(static_cast<const std::byte*>(data) + cursor.take<T>(count)),
            static_cast<size_t>(count)};
  };
  for_each_array(form, [&](auto& view, size_t number) { find(view, header->counts[number]); });
  find(form.columns, header->num_columns);
  return cursor.end() == bytes ? std::optional(form) : std::nullopt;
}

}  // namespace fastsparse::cpu::prepared
