#pragma once

// The two passes of a radius search. Each gathers the candidates of a group of queries once, and
// then tests query by query, a vector of candidates at a time.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "algorithms/search/problem.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/groups.h"
#include "backends/cpu/search/row_writer.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Shares out the groups of queries, and gives each thread a block for their candidates.
template <class T>
class GroupLoop {
 public:
  /// `buffered_pairs` is how many more pairs the caller holds for each thread.
  GroupLoop(Executor& exec, const SearchProblem<T>& problem, int64_t buffered_pairs = 0)
      : problem_(&problem),
        tasks_(exec.plan(problem.queries.size, queries_per_task(problem),
                         most_workers(problem, buffered_pairs))),
        stride_(smaller<int64_t>(ceil_div(problem.points.size, kLanes<T>) * kLanes<T>,
                                 Candidates<T>::kCapacity) +
                (2 * kLanes<T>)),
        memory_(exec.scratch<T>(4 * stride_ * tasks_.num_workers)) {}

  [[nodiscard]] int num_workers() const { return tasks_.num_workers; }

  /// More than a block holds.
  [[nodiscard]] int64_t block_room() const { return stride_; }

  /// Calls `body(group, block, worker)`.
  template <class View, class Body>
  void run(const View& index, const Body& body) const {
    tasks_.run([&](int64_t begin, int64_t end, int worker) {
      const auto block = Candidates<T>::in(memory_.get() + (4 * stride_ * worker), stride_);
      std::array<Probe<T>, kMaxGroup> probes;
      while (begin < end) {
        allow_interruption();
        const Range slots{.begin = begin, .end = smaller(begin + kMaxGroup, end)};
        const auto size = static_cast<int>(group_end(*problem_, index, slots) - begin);
        for (int i = 0; i < size; ++i) probes[i] = problem_->probe(index.queries[begin + i]);
        body(Group<T>{.first_slot = begin, .size = size, .probes = probes.data()}, block, worker);
        begin += size;
      }
    });
  }

 private:
  /// A few queries among many points may have long rows, and are worth sharing out.
  static int64_t queries_per_task(const SearchProblem<T>& problem) {
    if (problem.points.size < 4096) return 256;
    return clamped<int64_t>(problem.queries.size / 128, 16, 2048);
  }

  /// So that the threads' blocks take no more memory than the index, nor their buffers twice that.
  static int64_t most_workers(const SearchProblem<T>& problem, int64_t buffered_pairs) {
    constexpr int64_t kSitesPerWorker = 400 * sizeof(T);
    const int64_t sites = int64_t{problem.points.size} + problem.queries.size;
    const int64_t sites_per_buffer = ceil_div((buffered_pairs + 1) * int64_t{sizeof(T)}, 8);
    return smaller(2 + (sites / kSitesPerWorker), 1 + (sites / sites_per_buffer));
  }

  const SearchProblem<T>* problem_;
  Tasks tasks_;
  int64_t stride_;
  Scratch<T> memory_;
};

/// Fills the rows of groups, on one thread.
template <class T, class View>
struct GroupFiller {
  const SearchProblem<T>& problem;
  const View& index;
  const Rows<T>& rows;
  Match<T> match;
  Candidates<T> block;
  PairArrays<T> pairs, spare;
  int64_t longest_row;  ///< That `pairs` can hold.

  void fill(const Group<T>& group) const {
    std::array<int64_t, kMaxGroup> written;
    std::fill_n(written.begin(), group.size, 0);
    const auto consume = [&](const Candidates<T>& candidates, bool complete) {
      for (int i = 0; i < group.size; ++i) {
        if (!std::is_same_v<View, AllPairsView<T>>) look_ahead(group.first_slot + i);
        const Probe<T>& probe = group.probes[i];
        const Range slots = rows.slots(probe.site.index);
        if (slots.size() == 0) continue;
        if (!needs_whole_row(probe)) {
          const int64_t begin = slots.begin + written[i];
          const int64_t end = smaller(begin + match(candidates, probe, pairs), slots.end);
          write_pairs(rows, {.begin = begin, .end = end}, pairs, rows.index_base(probe));
          written[i] += end - begin;
        } else if (complete) {
          write_whole_row(probe, match(candidates, probe, pairs));
        }
      }
    };
    if (gather(problem, index, group, block, consume)) return;
    for (int i = 0; i < group.size; ++i) {
      if (needs_whole_row(group.probes[i])) fill_alone(group.first_slot + i, group.probes[i]);
    }
  }

 private:
  NF_INLINE void look_ahead(int64_t slot) const {
    constexpr int64_t kRowsAhead = 4;
    constexpr int64_t kSplitsAhead = 12;
    if (slot + kSplitsAhead >= problem.queries.size) return;
    const int32_t later = index.queries[slot + kSplitsAhead].index;
    __builtin_prefetch(rows.splits + later);
    __builtin_prefetch(rows.splits + later + 1);
    if (rows.may_cut) __builtin_prefetch(rows.counts + later);
    prefetch_row(rows, index.queries[slot + kRowsAhead].index);
  }

  [[nodiscard]] NF_INLINE bool needs_whole_row(const Probe<T>& probe) const {
    const int32_t query = probe.site.index;
    return rows.sort != Sort::none ||
           (rows.may_cut && rows.slots(query).size() < rows.counts[query]);
  }

  void write_whole_row(const Probe<T>& probe, int64_t found) const {
    const Range slots = rows.slots(probe.site.index);
    arrange_pairs(rows, pairs, spare, found, slots.size());
    write_pairs(rows, slots, pairs, rows.index_base(probe));
  }

  /// For a row to be cut or sorted whose candidates take several blocks.
  void fill_alone(int64_t slot, const Probe<T>& probe) const {
    const int64_t size = rows.slots(probe.site.index).size();
    if (size == 0) return;
    if constexpr (std::is_same_v<View, GridView<T>>) {
      const int64_t count = rows.counts[probe.site.index];
      const int64_t nearest = rows.nearest(count, size);
      if (4 * nearest < count) return write_whole_row(probe, find_nearest(slot, probe, nearest));
    }
    int64_t found = 0;
    gather(problem, index, Group<T>{.first_slot = slot, .size = 1, .probes = &probe}, block,
           [&](const Candidates<T>& candidates, bool /*complete*/) {
             found = smaller(found + match(candidates, probe, pairs.from(found)), longest_row);
           });
    write_whole_row(probe, found);
  }

  /// Goes through the cells around a query from the nearest, until the rest lie beyond the `wanted`
  /// nearest pairs. Returns how many pairs it leaves, which include those.
  [[nodiscard]] int64_t find_nearest(int64_t slot, Probe<T> probe, int64_t wanted) const {
    uint32_t left = 0;
    for (int cell = 3 * index.hash.first_run; cell < 3 * index.hash.end_run; ++cell)
      left |= 1U << cell;
    const auto distances = index.hash.distances_to_cells(problem.metric, probe.site);
    int64_t found = 0;
    const auto consume = [&](const Candidates<T>& candidates, bool /*complete*/) {
      found += match(candidates, probe, pairs.from(found));
      if (found < 2 * wanted) return;
      PairSorter<T, Sort::distance>(pairs, spare).sort({.end = found}, wanted);
      found = wanted;
      probe.cutoff.limit = pairs.distance[wanted - 1];
    };
    while (left != 0) {
      int best = std::countr_zero(left);
      for (uint32_t others = left; others != 0; others &= others - 1) {
        const int other = std::countr_zero(others);
        if (distances[other] < distances[best]) best = other;
      }
      if (distances[best] > probe.cutoff.limit) break;
      left ^= 1U << best;
      const Run run = index.cell(index.query_buckets[slot], best);
      Gatherer<T, decltype(consume)> gatherer(index.points, problem.points.size, block, consume);
      gatherer(run.begin, run.end);
      gatherer.finish();
    }
    return found;
  }
};

/// The passes, as PortableRows offers them.
struct SimdRows {
  static double quickly_counted(const Executor& /*exec*/) { return kQuicklyCounted; }

  template <class T, class View>
  static void count(Executor& exec, const SearchProblem<T>& problem, const View& index,
                    int64_t* counts) {
    const Match<T> match = match_for<T, false>(problem);
    GroupLoop<T>(exec, problem).run(index, [&](const Group<T>& group, Candidates<T> block, int) {
      std::array<int32_t, kMaxGroup> found;
      for (int i = 0; i < group.size; ++i) {
        __builtin_prefetch(counts + group.probes[i].site.index);
        found[i] = 0;
      }
      gather(problem, index, group, block, [&](const Candidates<T>& candidates, bool) {
        for (int i = 0; i < group.size; ++i) found[i] += match(candidates, group.probes[i], {});
      });
      for (int i = 0; i < group.size; ++i) counts[group.probes[i].site.index] = found[i];
    });
  }

  template <class T, class View>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const View& index,
                   const Rows<T>& rows) {
    const bool arranges = rows.may_cut || rows.sort != Sort::none;
    const int64_t longest = arranges ? longest_row(rows, problem.queries.size) : 0;
    const GroupLoop<T> loop(exec, problem, longest);
    const int64_t stride = ((ceil_div(longest, kLanes<T>) + 2) * kLanes<T>)+loop.block_room();
    const int64_t share = stride * (arranges ? 2 : 1);
    const auto distances = exec.scratch<T>(share * loop.num_workers());
    const auto indices = exec.scratch<LaneInt<T>>(share * loop.num_workers());
    const PairArrays<T> all_pairs{distances.get(), indices.get()};
    const Match<T> match = match_for<T, true>(problem);

    loop.run(index, [&](const Group<T>& group, Candidates<T> block, int worker) {
      const PairArrays<T> pairs = all_pairs.from(share * worker);
      const GroupFiller<T, View> filler{.problem = problem,
                                        .index = index,
                                        .rows = rows,
                                        .match = match,
                                        .block = block,
                                        .pairs = pairs,
                                        .spare = pairs.from(share - stride),
                                        .longest_row = longest};
      filler.fill(group);
    });
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
