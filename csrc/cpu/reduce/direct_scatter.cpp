#include "cpu/reduce/direct_scatter.h"

#include <algorithm>
#include <bit>

#include "cpu/reduce/plain_reducer.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

// Depends on the sizes alone, so that the order of additions does not depend on the threads. More
// chunks mean more tables to clear and merge, so they need long groups to pay.
int64_t num_chunks_for(const Scatter& problem) {
  const int64_t length = problem.index.size;
  const int64_t mean_length = length / greater<int64_t>(problem.num_groups, 1);
  const int64_t affordable =
      mean_length < 2 ? 1 : greater<int64_t>(mean_length / 16 / problem.num_slices, 2);
  const int64_t wanted = length * (problem.width + 1) / Context::kGrain;
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(clamped<int64_t>(lesser(affordable, wanted), 1, 1024)));
}

struct Tables {
  int64_t num_chunks;
  void* states;     // (slices, chunks, groups, width)
  int64_t* counts;  // (slices, chunks, groups), for the reductions that divide
};

// The entries of a window that one task adds.
struct Batch {
  const int64_t* groups;     // with lookahead
  const int32_t* positions;  // from `first`; null if they are consecutive
  int64_t first;
  int64_t count;
};

template <class Reducer, int64_t kWidth>
void add_batch(const Scatter& problem, int64_t slice, const Batch batch, void* table) {
  using T = typename Reducer::Element;
  const int64_t width = kWidth > 0 ? kWidth : problem.width;
  const int64_t stride = problem.x.row_stride;
  const T* x = static_cast<const T*>(problem.x.data) + problem.x.offset(slice, 0);
  auto* states = static_cast<typename Reducer::State*>(table);
  for (int64_t i = 0; i < batch.count; ++i) {
    prefetch(states + batch.groups[i + kLookahead] * width);
    const int64_t position = batch.first + (batch.positions != nullptr ? batch.positions[i] : i);
    auto* __restrict row = states + batch.groups[i] * width;
    const T* __restrict source = x + position * stride;
#pragma GCC ivdep
    for (int64_t k = 0; k < width; ++k) Reducer::add(row[k], widen(source[k]), position);
  }
}

// A vector whose table stays in a core's cache needs no staging or prefetching. A burst's indices
// are all read before its first store, which a later load might have to wait for.
template <class T>
void add_vector(const Scatter& problem, int64_t slice, Span entries, void* table,
                FaultLog& faults) {
  const T* x = static_cast<const T*>(problem.x.data) + problem.x.offset(slice, 0);
  auto* sums = static_cast<T*>(table);
  const int64_t num_groups = problem.num_groups;
  int64_t position = entries.begin;
  problem.index.visit([&](const auto* index) {
    constexpr int kBurst = 8;
    for (; position + kBurst <= entries.end; position += kBurst) {
      int64_t groups[kBurst];
      FS_UNROLL
      for (int i = 0; i < kBurst; ++i) {
        groups[i] = index[position + i];
        if (!in_range(groups[i], num_groups)) [[unlikely]]
          return;
      }
      FS_UNROLL
      for (int i = 0; i < kBurst; ++i) sums[groups[i]] += x[position + i];
    }
  });
  for (; position < entries.end; ++position) {
    const int64_t group = checked_index(problem.index, position, num_groups, faults);
    if (group == kNoIndex) return;
    sums[group] += x[position];
  }
}

// Merges the chunks' tables for the groups [begin, end) of one slice, and writes the results.
template <class Reducer>
void finish_groups(const Scatter& problem, const Tables& tables, int64_t slice, int64_t begin,
                   int64_t end) {
  const int64_t width = problem.width;
  const int64_t first_row = slice * tables.num_chunks * problem.num_groups;
  auto* states = static_cast<typename Reducer::State*>(tables.states) + first_row * width;
  int64_t* counts = tables.counts != nullptr ? tables.counts + first_row : nullptr;
  for (int64_t chunk = 1; chunk < tables.num_chunks; ++chunk) {
    const int64_t shift = chunk * problem.num_groups;
    for (int64_t i = begin * width; i < end * width; ++i) {
      Reducer::merge(states[i], states[shift * width + i]);
    }
    for (int64_t i = begin; counts != nullptr && i < end; ++i) counts[i] += counts[shift + i];
  }
  const ReduceOutput output = problem.output;
  const int64_t offset = output.values.offset(slice, 0);
  if (counts == nullptr && output.values.row_stride == width) {
    for (int64_t i = begin * width; i < end * width; ++i)
      Reducer::store(states[i], 1, output, offset + i);
    return;
  }
  for (int64_t group = begin; group < end; ++group) {
    for (int64_t k = 0; k < width; ++k) {
      Reducer::store(states[group * width + k], counts != nullptr ? counts[group] : 1, output,
                     offset + group * output.values.row_stride + k);
    }
  }
}

class DirectScatter {
 public:
  DirectScatter(Context& context, const Scatter& problem)
      : context_(context),
        problem_(problem),
        plain_(PlainReducer::of(problem.dtype, problem.output.reduction)),
        tables_{num_chunks_for(problem), nullptr, nullptr} {
    visit_reducer(problem.dtype, problem.output.reduction, [&]<class Reducer>() {
      add_ = problem.width == 1 ? add_batch<Reducer, 1> : add_batch<Reducer, 0>;
      finish_ = finish_groups<Reducer>;
    });
    const int64_t num_rows = problem.num_slices * tables_.num_chunks * problem.num_groups;
    const bool sums_vector = problem.output.reduction == Reduction::kSum && problem.width == 1 &&
                             (problem.dtype == DType::kFloat32 || problem.dtype == DType::kFloat64);
    if (sums_vector && problem.x.row_stride == 1 &&
        problem.num_groups * row_bytes() <= kPrivateCacheBytes) {
      add_vector_ = problem.dtype == DType::kFloat32 ? add_vector<float> : add_vector<double>;
    }
    table_is_result_ =
        sums_vector && num_rows == problem.num_groups && problem.output.values.row_stride == 1;
    tables_.states = table_is_result_ ? problem.output.values.data
                                      : context.scratch().allocate_bytes(num_rows * row_bytes());
    if (divides_by_count(problem.output.reduction)) {
      tables_.counts = context.scratch().allocate<int64_t>(num_rows);
    }
  }

  void run() {
    // Threads beyond the number of tables share a table, each taking a range of its groups. That
    // leaves the order of additions as it was.
    const int64_t num_tables = problem_.num_slices * tables_.num_chunks;
    const int64_t table_work = problem_.index.size / tables_.num_chunks * problem_.width;
    const int64_t sharers =
        clamped<int64_t>(context_.num_threads() / num_tables, 1, 1 + table_work / Context::kGrain);
    const int64_t share = ceil_div(problem_.num_groups, sharers);
    context_.for_each_range(num_tables * sharers, table_work, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first_group = lesser(task % sharers * share, problem_.num_groups);
        fill_table(task / sharers, first_group, lesser(first_group + share, problem_.num_groups));
      }
    });
    if (table_is_result_) return;
    const auto finish_part = [&](int64_t slice, int64_t first, int64_t last) {
      finish_(problem_, tables_, slice, first, last);
      return true;
    };
    context_.for_each_range(problem_.num_slices * problem_.num_groups,
                            tables_.num_chunks * problem_.width, [&](int64_t begin, int64_t end) {
                              for_each_slice_part(begin, end, problem_.num_groups, finish_part);
                            });
  }

 private:
  int64_t row_bytes() const { return problem_.width * plain_.state_bytes; }

  void fill_table(int64_t table, int64_t first_group, int64_t end_group) const {
    const int64_t first_row = table * problem_.num_groups;
    const int64_t num_owned = end_group - first_group;
    auto* states = static_cast<std::byte*>(tables_.states) + first_row * row_bytes();
    int64_t* counts = tables_.counts != nullptr ? tables_.counts + first_row : nullptr;
    plain_.clear(states + first_group * row_bytes(), num_owned * problem_.width);
    if (counts != nullptr) std::fill_n(counts + first_group, num_owned, 0);

    const int64_t chunk_length = ceil_div(problem_.index.size, tables_.num_chunks);
    const int64_t begin = table % tables_.num_chunks * chunk_length;
    const int64_t end = lesser(begin + chunk_length, problem_.index.size);
    if (add_vector_ != nullptr && num_owned == problem_.num_groups) {
      return add_vector_(problem_, table / tables_.num_chunks, {begin, end}, states,
                         context_.faults());
    }
    StagedIndices groups;
    std::array<int32_t, kWindowEntries> positions;
    for (int64_t first = begin; first < end; first += kWindowEntries) {
      Batch batch{groups.data(), nullptr, first, lesser(kWindowEntries, end - first)};
      if (!stage_indices(problem_.index, first, batch.count, problem_.num_groups, context_.faults(),
                         groups)) {
        return;
      }
      if (num_owned < problem_.num_groups) {
        int64_t kept = 0;
        for (int32_t i = 0; i < batch.count; ++i) {
          groups[kept] = groups[i];
          positions[kept] = i;
          kept += in_range(groups[i] - first_group, num_owned) ? 1 : 0;
        }
        batch = {groups.data(), positions.data(), first, kept};
      }
      add_(problem_, table / tables_.num_chunks, batch, states);
      for (int64_t i = 0; counts != nullptr && i < batch.count; ++i) ++counts[groups[i]];
    }
  }

  Context& context_;
  const Scatter& problem_;
  PlainReducer plain_;
  Tables tables_;
  bool table_is_result_ = false;
  void (*add_)(const Scatter&, int64_t, Batch, void*) = nullptr;
  void (*add_vector_)(const Scatter&, int64_t, Span, void*, FaultLog&) = nullptr;
  void (*finish_)(const Scatter&, const Tables&, int64_t, int64_t, int64_t) = nullptr;
};

}  // namespace

bool suits_direct_scatter(const Scatter& problem) {
  // Only sums and products are cheap enough per feature to do without the vector kernels.
  const Reduction reduction = problem.output.reduction;
  const int64_t widest = is_sum_or_mean(reduction) || reduction == Reduction::kProduct ? 8 : 1;
  return problem.width > 0 && problem.width <= widest && problem.num_slices > 0;
}

void scatter_directly(Context& context, const Scatter& problem) {
  DirectScatter(context, problem).run();
}

}  // namespace fastsparse::cpu
