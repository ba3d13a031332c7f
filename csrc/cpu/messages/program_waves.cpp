// Adds up what any entry may add to, in a fixed order and in bounded memory.
//
//   chunk  consecutive entries, whose number depends on that of all entries alone
//   wave   the chunks that run at the same time, and whose partial results are then merged
//
// A chunk leaves its totals, which are added to sums in double in the order of the chunks; the
// state of a row that an earlier chunk began, which is merged into that row in the same order; and
// its values for the sums by an index. Those are added in the order of the entries, each by the
// thread that owns its row. So no bit depends on the length of a wave, and a single thread can add
// them at once.
#include "cpu/messages/program_waves.h"

#include <algorithm>
#include <cstring>

#include "cpu/messages/program_fetches.h"
#include "cpu/messages/program_matrices.h"

namespace fastsparse::cpu {
namespace {

using Kind = ProgramResult::Kind;

// In entries. Longer chunks have fewer totals to add, and shorter ones keep more threads busy. Most
// sizes of a block divide both.
constexpr int64_t kShortestChunk = 192;
constexpr int64_t kLongestChunk = 4 * kShortestChunk;
constexpr int64_t kFewestChunks = 16;
// What each thread may leave in one wave, which should still be in a cache when it is merged.
constexpr int64_t kWaveBytes = 2 << 20;

bool is_sum_by_index(const ProgramResult& result) {
  return result.kind == Kind::kSum && result.access >= 0;
}

int64_t chunk_length(int64_t num_entries) {
  const int64_t length = num_entries / kFewestChunks / kShortestChunk * kShortestChunk;
  return clamped(length, kShortestChunk, kLongestChunk);
}

// Adds the deferred values of one result to its rows.
class DeferredSum {
 public:
  DeferredSum(const ProgramJob& job, int number, std::byte* deferred)
      : index_(job.program.indices[job.program.results[number].access]),
        num_rows_(job.program.results[number].num_rows) {
    const ProgramResult& result = job.program.results[number];
    const int32_t width = job.program.instructions[result.value].width;
    const int64_t row_bytes = width * element_bytes(job.program.dtype);
    step_ = {.run = job.kernels.reductions.scatter_add,
             .out = {static_cast<std::byte*>(result.out), 0, row_bytes, kRows},
             .inputs = {{deferred + job.plan.offsets[number], 0, job.plan.deferred_bytes, kValues}},
             .length = width,
             .cost = width};
    fetches_ = share_out_fetches(
        {fetch_of(step_.out, row_bytes), fetch_of(step_.inputs[0], row_bytes)}, {&step_, 1}, 0);
    // An owner takes sixteen rows together, which share no cache line with others and are seldom
    // prefetched with them. Where there are few, that would leave threads idle.
    shift_ = row_bytes % kCacheLine == 0 && num_rows_ < kFewRows ? 0 : 4;
  }

  // Takes the entries of a wave whose rows belong to one of `num_owners`.
  void add(Span wave, uint64_t owner, uint64_t num_owners, FaultLog& faults) const {
    constexpr int64_t kScanned = kWindowEntries / 2;
    std::array<StagedIndices, 3> staged{};
    StagedIndices& scanned = staged[0];
    int64_t* rows = staged[kRows - kByEntry].data();
    int64_t* values = staged[kValues - kByEntry].data();
    int64_t count = 0;
    for (int64_t first = wave.begin; first < wave.end; first += kScanned) {
      const int64_t size = lesser(kScanned, wave.end - first);
      if (!stage_indices(index_, first, size, num_rows_, faults, scanned)) return;
      for (int64_t i = 0, shift = shift_; i < size; ++i) {
        // A wave's rows may lie close together or at even distances, so they are hashed.
        const uint32_t hash = static_cast<uint32_t>(scanned[i] >> shift) * 0x9e3779b9U;
        rows[count] = scanned[i];
        values[count] = first - wave.begin + i;
        count += (hash * num_owners) >> 32 == owner ? 1 : 0;
      }
      if (count < kScanned && first + size < wave.end) continue;
      step_.run(step_, {.size = count, .staged = scanned.data()});
      count = 0;
    }
  }

 private:
  static constexpr int64_t kFewRows = 1024;
  // The step's own indices.
  static constexpr Access kRows = kByRow;
  static constexpr Access kValues = 0;

  IndexArray index_;
  int64_t num_rows_;
  Step step_;
  std::vector<Fetch> fetches_;
  int shift_;
};

class Waves {
 public:
  Waves(Context& context, const ProgramJob& job)
      : context_(context),
        job_(job),
        plan_(job.plan),
        rows_(job.program.rows),
        element_(element_bytes(job.program.dtype)),
        chunk_(chunk_length(rows_.num_entries)),
        num_chunks_(greater<int64_t>(ceil_div(rows_.num_entries, chunk_), 1)),
        wave_(chunks_in_a_wave()),
        interpreters_(context, job, num_tasks(wave_)) {}

  void run() {
    prepare();
    for (int64_t first = 0; first < num_chunks_; first += wave_) {
      const int64_t count = lesser(wave_, num_chunks_ - first);
      const int64_t tasks = num_tasks(count);
      interpreters_.for_each_task(tasks, [&](int64_t task, Interpreter& interpreter) {
        for (int64_t i = count * task / tasks; i < count * (task + 1) / tasks; ++i) {
          if (!run_chunk(first + i, i, interpreter)) return;
        }
      });
      merge(entries_of(first, count), count);
    }
    write_totals();
  }

 private:
  int64_t width_of(int value) const { return job_.program.instructions[value].width; }

  int64_t chunk_bytes() const {
    return plan_.total_bytes + plan_.state_bytes +
           lesser(chunk_, rows_.num_entries) * plan_.deferred_bytes;
  }

  // A single thread waits for no other at the end of a wave.
  int64_t chunks_in_a_wave() const {
    if (chunk_bytes() == 0) return num_chunks_;
    if (context_.num_threads() == 1) return 1;
    return lesser(num_chunks_,
                  context_.num_threads() * greater<int64_t>(kWaveBytes / chunk_bytes(), 1));
  }

  int64_t num_tasks(int64_t num_chunks) const {
    const int64_t entries = lesser(num_chunks * chunk_, rows_.num_entries);
    return lesser(num_chunks, context_.num_tasks_for(entries * (1 + plan_.work_per_entry)));
  }

  Span entries_of(int64_t first_chunk, int64_t count) const {
    return {first_chunk * chunk_, lesser((first_chunk + count) * chunk_, rows_.num_entries)};
  }

  // Takes the scratch memory, and zeroes what is added to.
  void prepare() {
    const int64_t sum_bytes = plan_.total_bytes / element_ * int64_t{sizeof(double)};
    const int64_t bytes = sum_bytes + wave_ * chunk_bytes();
    auto* memory = bytes > 0 ? context_.scratch().allocate<std::byte>(bytes) : nullptr;
    sums_ = reinterpret_cast<double*>(memory);
    totals_ = memory + sum_bytes;
    states_ = totals_ + wave_ * plan_.total_bytes;
    deferred_ = states_ + wave_ * plan_.state_bytes;
    clear(memory, sum_bytes);
    if (plan_.state_bytes > 0) state_rows_.resize(wave_);
    for (int i = 0; i < job_.program.num_results; ++i) {
      const ProgramResult& result = job_.program.results[i];
      if (!is_sum_by_index(result)) continue;
      clear(static_cast<std::byte*>(result.out),
            result.num_rows * width_of(result.value) * element_);
      if (plan_.deferred_bytes > 0) deferred_sums_.emplace_back(job_, i, deferred_);
    }
  }

  void clear(std::byte* data, int64_t bytes) {
    context_.for_each_range(ceil_div(bytes, kCacheLine), 4, [&](int64_t begin, int64_t end) {
      std::memset(data + begin * kCacheLine, 0,
                  lesser(end * kCacheLine, bytes) - begin * kCacheLine);
    });
  }

  // A chunk writes the empty rows before its entries, and the last one also those after them.
  bool run_chunk(int64_t chunk, int64_t place, Interpreter& interpreter) {
    const Span entries = entries_of(chunk, 1);
    PartialResults partial{.state = states_ + place * plan_.state_bytes,
                           .totals = totals_ + place * plan_.total_bytes,
                           .deferred = deferred_ + place * chunk_ * plan_.deferred_bytes};
    std::fill_n(partial.totals, plan_.total_bytes, std::byte{});
    if (plan_.state_bytes == 0) return interpreter.run(entries, 0, 0, partial);
    int64_t first_row = 0;
    if (chunk > 0) {
      const int64_t last_row = row_of_entry(rows_, entries.begin - 1);
      const bool goes_on = rows_.rowptr[last_row + 1] > entries.begin;
      first_row = goes_on ? last_row : last_row + 1;
      if (goes_on) partial.state_row = last_row;
    }
    state_rows_[place] = partial.state_row;
    return interpreter.run(entries, first_row, chunk == num_chunks_ - 1 ? rows_.num_rows : 0,
                           partial);
  }

  void merge(Span entries, int64_t count) {
    for (int64_t i = 0; i < count && plan_.state_bytes > 0; ++i) {
      if (state_rows_[i] != kNoIndex)
        job_.merge_into_row(state_rows_[i], states_ + i * plan_.state_bytes);
    }
    const int64_t bytes = count * plan_.total_bytes + entries.size() * plan_.deferred_bytes;
    if (bytes == 0) return;
    const int64_t parts =
        lesser<int64_t>(context_.num_threads(), context_.num_tasks_for(bytes / element_));
    const auto element_at = [&](int64_t part) {
      return plan_.total_bytes / kCacheLine * part / parts * (kCacheLine / element_);
    };
    context_.for_each_task(parts, [&](int64_t part, int /*worker*/) {
      for (int64_t i = 0; i < count; ++i) {
        job_.kernels.reductions.add_totals(totals_ + i * plan_.total_bytes,
                                           {element_at(part), element_at(part + 1)}, sums_);
      }
      for (const DeferredSum& sum : deferred_sums_)
        sum.add(entries, part, parts, context_.faults());
    });
  }

  void write_totals() {
    for (int i = 0; i < job_.program.num_results; ++i) {
      const ProgramResult& result = job_.program.results[i];
      if (result.access != kWhole) continue;
      const double* sums = sums_ + plan_.offsets[i] / element_;
      const int64_t width = width_of(result.value);
      if (result.kind == Kind::kOuter) {
        unpack_outer(context_, sums, result, width_of(result.other) / (width / result.num_rows),
                     job_.kernels);
        continue;
      }
      visit_program_type(result.dtype, [&]<class T>() {
        std::transform(sums, sums + width, static_cast<T*>(result.out),
                       [](double sum) { return static_cast<T>(sum); });
      });
    }
  }

  Context& context_;
  const ProgramJob& job_;
  const ProgramPlan& plan_;
  const Csr& rows_;
  int64_t element_;
  int64_t chunk_;  // in entries
  int64_t num_chunks_;
  int64_t wave_;  // in chunks
  Interpreters interpreters_;
  double* sums_ = nullptr;
  // These have a part for each chunk of a wave.
  std::byte* totals_ = nullptr;
  std::byte* states_ = nullptr;
  std::byte* deferred_ = nullptr;
  std::vector<int64_t> state_rows_;
  std::vector<DeferredSum> deferred_sums_;
};

}  // namespace

void run_in_waves(Context& context, const ProgramJob& job) {
  Waves(context, job).run();
}

}  // namespace fastsparse::cpu
