#include "cpu/prepared/blob.h"

#include <algorithm>
#include <array>

#include "cpu/prefetch.h"
#include "cpu/prepared/prepared.h"

namespace fastsparse::cpu::prepared {
namespace {

constexpr uint64_t kMagic = 0x6673'7072'6570'0001;

struct Header {
  uint64_t magic;
  int64_t num_rows;
  int64_t num_cols;
  int64_t num_entries;
  bool is_clustered;
  Counts counts;
};

// Calls place(span, count, offset) for each array, and returns where the last ends.
template <class Place>
int64_t lay_out(Form& form, const Counts& counts, const Place& place) {
  int64_t end = sizeof(Header);
  const auto next = [&]<class T>(std::span<const T>& span, int64_t count) {
    const int64_t offset = ceil_div(end, kCacheLine) * kCacheLine;
    place(span, count, offset);
    end = offset + (count + kPadding) * int64_t{sizeof(T)};
  };
  next(form.panels, counts.panels);
  next(form.segments, counts.segments);
  next(form.columns, counts.columns);
  next(form.parts, counts.parts);
  next(form.blocks, counts.blocks);
  next(form.block_columns, counts.block_columns);
  next(form.runs, counts.runs);
  next(form.slots, counts.slots);
  return end;
}

}  // namespace

int64_t blob_bytes(const Counts& counts) {
  Form unused;
  return lay_out(unused, counts, [](auto&, int64_t, int64_t) {});
}

Form create_blob(void* data, const Csr& csr, bool is_clustered, const Counts& counts) {
  *static_cast<Header*>(data) = {kMagic,          csr.num_rows, csr.num_cols,
                                 csr.num_entries, is_clustered, counts};
  Form form{csr.num_rows, csr.num_cols, csr.num_entries, is_clustered};
  lay_out(form, counts, [&]<class T>(std::span<const T>& span, int64_t count, int64_t offset) {
    auto* first = reinterpret_cast<T*>(static_cast<std::byte*>(data) + offset);
    std::fill_n(first + count, kPadding, T{});
    span = {first, static_cast<size_t>(count)};
  });
  return form;
}

std::optional<Form> open(const void* data, int64_t bytes) {
  const auto* header = static_cast<const Header*>(data);
  if (bytes < int64_t{sizeof(Header)} || header->magic != kMagic) return std::nullopt;
  Form form{header->num_rows, header->num_cols, header->num_entries, header->is_clustered};
  const auto view = [&]<class T>(std::span<const T>& span, int64_t count, int64_t offset) {
    span = {reinterpret_cast<const T*>(static_cast<const std::byte*>(data) + offset),
            static_cast<size_t>(count)};
  };
  return lay_out(form, header->counts, view) == bytes ? std::optional(form) : std::nullopt;
}

}  // namespace fastsparse::cpu::prepared
