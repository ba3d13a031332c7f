#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/reduce/reduce_tasks.h"
#include "cpu/reduce/staging.h"

namespace fastsparse::cpu {
namespace {

template <class T>
class ArgmaxSearch {
 public:
  ArgmaxSearch(Context& context, const MessageArgmax& problem)
      : context_(context), problem_(problem), csr_(problem.csr) {}

  void run() const {
    check_pointers(context_, csr_);
    const ReduceTasks tasks(context_, csr_, (csr_.num_rows + csr_.num_entries) * problem_.width);
    // Each piece and each worker has a row of states.
    const int64_t stride = ceil_div(problem_.width, 4) * 4;
    State* states =
        context_.scratch().allocate<State>((tasks.num_pieces() + context_.num_threads()) * stride);
    context_.for_each_task(tasks.size(), [&](int64_t task, int worker) {
      State* own = states + (tasks.num_pieces() + worker) * stride;
      const auto search_rows = [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const Span entries{csr_.rowptr[row], csr_.rowptr[row + 1]};
          if (tasks.is_long(entries)) continue;
          if (!search(entries, own)) return;
          store(own, row);
        }
      };
      const auto search_piece = [&](const ReduceTasks::Piece& piece) {
        search(piece.entries, states + piece.number * stride);
      };
      tasks.run(task, search_piece, search_rows);
    });
    tasks.join([&](int64_t total,
                   int64_t part) { merge(states + total * stride, states + part * stride); },
               [&](int64_t total, int64_t row) { store(states + total * stride, row); });
  }

 private:
  using Reducer = Extremum<T, true>;
  using State = typename Reducer::State;

  // Returns false after reporting a bad index.
  bool search(Span entries, State* best) const {
    const MessageArgmax problem = problem_;
    FaultLog& faults = context_.faults();
    std::fill_n(best, problem.width, Reducer::empty());
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t column = checked_index(csr_.col, entry, csr_.num_cols, faults);
      const int64_t edge = problem.edges.present()
                               ? checked_index(problem.edges, entry, csr_.num_entries, faults)
                               : entry;
      if (column == kNoIndex || edge == kNoIndex) return false;
      const T* of_node = static_cast<const T*>(problem.x.data) + problem.x.offset(0, column);
      const T* of_edge = static_cast<const T*>(problem.edge.data) + problem.edge.offset(0, edge);
      for (int64_t i = 0; i < problem.width; ++i) {
        Reducer::add(best[i], problem.rank(widen(of_node[i]), widen(of_edge[i])), entry);
      }
    }
    return true;
  }

  void merge(State* total, const State* part) const {
    for (int64_t i = 0; i < problem_.width; ++i) Reducer::merge(total[i], part[i]);
  }

  void store(const State* best, int64_t row) const {
    std::transform(best, best + problem_.width, problem_.out + row * problem_.width,
                   [&](const State& each) { return each.tag < 0 ? csr_.num_entries : each.tag; });
  }

  Context& context_;
  const MessageArgmax& problem_;
  const Csr& csr_;
};

}  // namespace

void run(Context& context, const MessageArgmax& problem) {
  visit_floating(problem.dtype, [&]<class T>() { ArgmaxSearch<T>(context, problem).run(); });
}

}  // namespace fastsparse::cpu
