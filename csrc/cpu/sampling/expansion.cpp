#include "cpu/sampling/expansion.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/memory_limit.h"
#include "cpu/sampling/prefetch.h"
#include "cpu/sampling/steps.h"

namespace fastsparse::cpu {
namespace {

// How the entries in time are found in a row that is in any order.
enum class Method : uint8_t {
  kScan,       // of a short row
  kRejection,  // in a long row with many in time
  kList,       // of a long row with few in time, which all its trees share
};

// A first pass counts each node's picks, so that the second can write them in place.
class Expander {
 public:
  Expander(Context& context, const Expansion& expansion)
      : context_(context),
        faults_(context.faults()),
        hop_(expansion),
        csr_(expansion.relation.csr),
        is_timed_(hop_.options.temporal &&
                  (hop_.relation.times.present() || hop_.target.times.present())),
        is_unsorted_(is_timed_ && !hop_.options.rows_ascend_in_time),
        spans_(hop_.frontier.size()),
        methods_(is_unsorted_ ? hop_.frontier.size() : 0),
        first_pick_(hop_.frontier.size() + 1) {
    csr_.num_cols = lesser(csr_.num_cols, INT64_MAX >> hop_.keys.bits);
  }

  void append_to(Edges& edges) {
    constexpr int64_t kWorkPerItem = 16;
    const int64_t num_rows = std::ssize(spans_);
    context_.for_each_range(num_rows, kWorkPerItem,
                            [&](int64_t begin, int64_t end) { count_picks(begin, end); });
    list_long_rows();
    const int64_t before = edges.size();
    std::exclusive_scan(first_pick_.begin(), first_pick_.end(), first_pick_.begin(), before);
    make_room(edges, first_pick_.back());

    const int64_t work = kWorkPerItem * (edges.size() - before);
    const int64_t step = ceil_div(num_rows, context_.num_tasks_for(work));
    const int64_t num_tasks = ceil_div(num_rows, step);
    std::vector<Worker> workers = hire(lesser<int64_t>(num_tasks, context_.num_threads()));
    context_.for_each_task(num_tasks, [&](int64_t task, int worker) {
      const Span rows{task * step, lesser(num_rows, (task + 1) * step)};
      pick_all(rows, workers[worker], edges);
      read_neighbors({first_pick_[rows.begin], first_pick_[rows.end]}, edges);
    });
  }

 private:
  struct Worker {
    Picker picker;
    Ids in_time;
  };

  using TimedEntry = std::pair<int64_t, int64_t>;  // the time comes first

  int64_t node_at(int64_t row) const { return hop_.keys.node(hop_.frontier[row]); }

  int64_t deadline_of(int64_t row) const {
    return hop_.deadlines[hop_.keys.tree(hop_.frontier[row])];
  }

  int64_t time_of(int64_t entry) const {
    if (hop_.relation.times.present()) return hop_.relation.times[entry];
    const int64_t node = checked_index(csr_.col, entry, csr_.num_cols, faults_);
    return node == kNoIndex ? 0 : hop_.target.times[node];
  }

  // Of a row that ascends in time.
  Span part_in_time(Span span, int64_t deadline) const {
    if (span.size() > 0 && time_of(span.end - 1) > deadline) {
      int64_t late = span.begin;
      for (int64_t size = span.size(); size > 1; size -= size / 2) {
        late += time_of(late + size / 2 - 1) <= deadline ? size / 2 : 0;
      }
      span.end = late;
    }
    if (hop_.options.takes_latest && hop_.fanout >= 0) {
      span.begin = greater(span.begin, span.end - hop_.fanout);
    }
    return span;
  }

  // Of a row in any order. Returns their number, and lists them unless `entries` is null.
  int64_t entries_in_time(Span span, int64_t deadline, int64_t* entries) const {
    int64_t count = 0;
    for (int64_t entry = span.begin; entry < span.end; ++entry) {
      if (entries != nullptr) entries[count] = entry;
      count += time_of(entry) <= deadline ? 1 : 0;
    }
    return count;
  }

  // Probes one entry in each of some equal parts of a long row. The probes have a stream of their
  // own, so that the choice of a method does not bias the picks.
  Method method_for(int64_t row) const {
    constexpr int64_t kProbesPerPick = 16;
    const Span span = spans_[row];
    const int64_t num_probes = kProbesPerPick * (clamped<int64_t>(hop_.fanout, 0, span.size()) + 4);
    if (span.size() <= num_probes) return Method::kScan;
    if (hop_.fanout < 0) return Method::kList;
    const int64_t part = span.size() / num_probes;
    const int64_t deadline = deadline_of(row);
    Random random(~hop_.seed, hop_.first_stream + row);
    for (int64_t probe = 0, found = 0; probe < num_probes; ++probe) {
      found += time_of(span.begin + probe * part + random.below(part)) <= deadline ? 1 : 0;
      if (found == hop_.fanout) return Method::kRejection;
    }
    return Method::kList;
  }

  // For a row that is listed or takes rejection, its whole size stands in.
  int64_t count_in_time(int64_t row) {
    methods_[row] = method_for(row);
    if (methods_[row] != Method::kScan) return spans_[row].size();
    return entries_in_time(spans_[row], deadline_of(row), nullptr);
  }

  // Scans each node's row once, however many trees have reached it. The spans of these rows then
  // lie in `by_time_`.
  void list_long_rows() {
    Ids rows;
    for (int64_t row = 0; row < std::ssize(methods_); ++row) {
      if (methods_[row] == Method::kList) rows.push_back(row);
    }
    std::ranges::sort(rows, {},
                      [&](int64_t row) { return std::pair(node_at(row), deadline_of(row)); });
    for (auto first = rows.begin(), last = first; first != rows.end(); first = last) {
      last = std::find_if(first, rows.end(),
                          [&](int64_t row) { return node_at(row) != node_at(*first); });
      const Span span = spans_[*first];
      const int64_t latest = deadline_of(last[-1]);
      const int64_t begin = std::ssize(by_time_);
      for (int64_t entry = span.begin; entry < span.end; ++entry) {
        if (const int64_t time = time_of(entry); time <= latest) by_time_.emplace_back(time, entry);
      }
      const std::span list = std::span(by_time_).subspan(begin);
      // With one deadline, every tree takes the whole list.
      if (deadline_of(*first) < latest) std::ranges::sort(list);
      for (const int64_t row : std::span(first, last)) {
        const int64_t size =
            std::ranges::partition_point(
                list, [&](TimedEntry each) { return each.first <= deadline_of(row); }) -
            list.begin();
        spans_[row] = {begin, begin + size};
        first_pick_[row] = Picker::num_picks(size, hop_.fanout, hop_.options.replace);
      }
    }
  }

  void count_picks(int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      prefetch(csr_.rowptr, node_at(lesser(row + kPrefetchDistance, end - 1)));
      spans_[row] = entries_of(csr_, node_at(row), hop_.first_number + row, faults_);
    }
    const IndexArray& probed = hop_.relation.times.present() ? hop_.relation.times : csr_.col;
    for (int64_t row = begin; row < end; ++row) {
      Span& span = spans_[row];
      if (is_timed_ && !is_unsorted_) {
        prefetch(probed, spans_[lesser(row + kPrefetchDistance, end - 1)].end - 1);
        span = part_in_time(span, deadline_of(row));
      }
      const int64_t size = is_unsorted_ ? count_in_time(row) : span.size();
      first_pick_[row] = Picker::num_picks(size, hop_.fanout, hop_.options.replace);
    }
  }

  void make_room(Edges& edges, int64_t size) const {
    if (size > most_items(kBytesPerEdge)) {
      refuse_result(context_.operator_name(),
                    "the sample would have " + std::to_string(size) + " edges");
    }
    for (Ids* part : {&edges.row, &edges.col, &edges.entry}) part->resize(size);
  }

  std::vector<Worker> hire(int64_t count) const {
    int64_t longest = 0;
    for (const Span span : spans_) longest = greater(longest, span.size());
    int64_t longest_scanned = 0;
    for (size_t row = 0; row < methods_.size(); ++row) {
      if (methods_[row] == Method::kScan)
        longest_scanned = greater(longest_scanned, spans_[row].size());
    }
    std::vector<Worker> workers(count, {Picker(hop_.seed), Ids(longest_scanned)});
    for (Worker& worker : workers) worker.picker.reserve(longest, hop_.relation.weights.present());
    return workers;
  }

  // Most rows are short and taken whole. A fixed number of stores, of which later rows overwrite
  // the surplus, spares them two mispredicted loops.
  void pick_all(Span rows, Worker& worker, Edges& edges) const {
    constexpr int64_t kShortRow = 16;
    const bool may_be_whole =
        !is_unsorted_ && !hop_.options.replace && !hop_.relation.weights.present();
    const int64_t last_with_room = first_pick_[rows.end] - kShortRow;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t first = first_pick_[row];
      const int64_t count = first_pick_[row + 1] - first;
      const bool is_short = count <= kShortRow && first <= last_with_room;
      int64_t* numbers = edges.row.data() + first;
      if (is_short) {
        std::fill_n(numbers, kShortRow, hop_.first_number + row);
      } else {
        std::fill_n(numbers, count, hop_.first_number + row);
      }
      int64_t* picked = edges.entry.data() + first;
      if (is_short && may_be_whole && count == spans_[row].size()) {
        std::iota(picked, picked + kShortRow, spans_[row].begin);
      } else if (count > 0) {
        pick(row, worker, {picked, picked + count});
      }
    }
  }

  void pick(int64_t row, Worker& worker, std::span<int64_t> picks) const {
    int64_t* picked = picks.data();
    const bool replace = hop_.options.replace;
    Picker& picker = worker.picker;
    picker.start_stream(hop_.first_stream + row);
    if (is_unsorted_) {
      pick_in_time(row, worker, picks);
    } else if (hop_.relation.weights.present()) {
      picker.fill_by_weight(spans_[row], hop_.fanout, replace, hop_.relation.weights, picked,
                            faults_);
    } else {
      picker.fill(spans_[row], hop_.fanout, replace, picked);
    }
  }

  void pick_in_time(int64_t row, Worker& worker, std::span<int64_t> picks) const {
    const Span span = spans_[row];
    const int64_t deadline = deadline_of(row);
    const bool replace = hop_.options.replace;
    if (methods_[row] == Method::kScan) {
      const int64_t size = entries_in_time(span, deadline, worker.in_time.data());
      worker.picker.fill({0, size}, hop_.fanout, replace, picks.data());
      for (int64_t& position : picks) position = worker.in_time[position];
    } else if (methods_[row] == Method::kRejection) {
      const auto is_in_time = [&](int64_t entry) { return time_of(entry) <= deadline; };
      worker.picker.fill_where(span, hop_.fanout, replace, is_in_time, picks.data());
    } else {
      worker.picker.fill(span, hop_.fanout, replace, picks.data());
      for (int64_t& position : picks) position = by_time_[position].second;
      // As in a scan, entries that are all taken keep their order.
      if (!replace || hop_.fanout < 0) std::ranges::sort(picks);
    }
  }

  void read_neighbors(Span picks, Edges& edges) const {
    const IndexArray col = csr_.col;
    const int64_t num_cols = csr_.num_cols;
    const int64_t* entries = edges.entry.data();
    int64_t* neighbors = edges.col.data();
    for (int64_t i = picks.begin; i < picks.end; ++i) {
      prefetch(col, entries[lesser(i + 2 * kPrefetchDistance, picks.end - 1)]);
      neighbors[i] = greater<int64_t>(checked_index(col, entries[i], num_cols, faults_), 0);
    }
    if (!hop_.options.has_trees()) return;
    for (int64_t i = picks.begin; i < picks.end; ++i) {
      const int64_t row = edges.row[i] - hop_.first_number;
      // A row that is out of order must not leak the future into a sample.
      if (is_timed_ && time_of(entries[i]) > deadline_of(row)) {
        faults_.report({Fault::Kind::kUntimely, col.name, entries[i]});
      }
      neighbors[i] = hop_.keys.key(neighbors[i], hop_.keys.tree(hop_.frontier[row]));
    }
  }

  Context& context_;
  FaultLog& faults_;
  const Expansion hop_;
  Csr csr_;
  bool is_timed_;
  bool is_unsorted_;
  std::vector<Span> spans_;      // from which each node draws
  std::vector<Method> methods_;  // if the rows are unsorted
  std::vector<TimedEntry> by_time_;
  Ids first_pick_;
};

}  // namespace

void expand(Context& context, const Expansion& expansion, Edges& edges) {
  const int64_t num_rows = std::ssize(expansion.frontier);
  if (num_rows == 0 || expansion.fanout == 0 || expansion.relation.csr.num_entries == 0) return;
  if (expansion.options.replace) {
    require_room_for_draws(num_rows, expansion.fanout, {context.operator_name()});
  }
  Expander(context, expansion).append_to(edges);
}

}  // namespace fastsparse::cpu
