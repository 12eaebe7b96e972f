#pragma once

#include <cstdint>

#include "algorithms/search/cutoff.h"
#include "algorithms/search/problem.h"
#include "algorithms/search/row_order.h"
#include "algorithms/wide/tree.h"

namespace nearfield {

/// Calls `keep(distance, index)` for each pair that the probe of the query at `slot` keeps.
template <class T, class View, class Keep>
NF_INLINE void for_each_match(const SearchProblem<T>& problem, const View& index, int64_t slot,
                              const Probe<T>& probe, Keep keep) {
  allow_interruption();
  const Range cloud = problem.points.range_of(problem.queries.cloud_of(probe.site.index));
  index.walk(slot, probe, cloud, [&](const Site<T>& point) {
    T distance;
    if (problem.matches(probe, point, distance)) keep(distance, point.index);
  });
}

template <class T, class Keep>
NF_INLINE void for_each_match(const SearchProblem<T>& problem, const WideView<T>& tree,
                              int64_t /*slot*/, const Probe<T>& probe, Keep keep) {
  for_each_match_in_order(problem, tree, probe, Sort::none,
                          [&](const Pair<T>& pair) { keep(pair.distance, pair.index); });
}

template <class T, class View>
NF_HD void fill_row(const SearchProblem<T>& problem, const View& index, const Rows<T>& rows,
                    int64_t slot) {
  Probe<T> probe = problem.probe(index.queries[slot]);
  const auto row = StoredRow<T>::of(problem, rows, probe, rows.slots(probe.site.index));
  const int64_t size = row.slots.size();
  if (size == 0) return;
  if (size < rows.counts[row.query]) {
    cut_row(probe, rows, [&](const Probe<T>& current, auto key_of, uint64_t pivot) {
      Tally tally;
      for_each_match(problem, index, slot, current,
                     [&](T distance, int32_t point) { tally.add(key_of(distance, point), pivot); });
      return tally;
    });
  }
  int64_t filled = 0;
  for_each_match(problem, index, slot, probe, [&](T distance, int32_t point) {
    if (filled < size) row.set(filled++, {distance, point});
  });
  finish_row(row, size);
}

/// The two passes of a radius search, with one query per work item, over a grid or a tree. Tuned
/// kernels offer the same.
struct PortableRows {
  /// About as many pairs as `count` gets through in half a second.
  static double quickly_counted(const ExecutorBase& /*exec*/) { return 0x1p27; }

  /// Writes each query's number of pairs.
  template <class Exec, class T, class View>
  static void count(Exec& exec, const SearchProblem<T>& problem, const View& index,
                    int64_t* counts) {
    exec.for_each(
        "count_neighbors", problem.queries.size,
        [=] NF_HD(int64_t slot) {
          const Probe<T> probe = problem.probe(index.queries[slot]);
          int64_t found = 0;
          for_each_match(problem, index, slot, probe, [&](T, int32_t) { ++found; });
          counts[probe.site.index] = found;
        },
        500);
  }

  /// Writes the rows in their final form: cut, sorted and with roots taken.
  template <class Exec, class T, class View>
  static void fill(Exec& exec, const SearchProblem<T>& problem, const View& index,
                   const Rows<T>& rows) {
    exec.for_each(
        "fill_neighbors", problem.queries.size,
        [=] NF_HD(int64_t slot) { fill_row(problem, index, rows, slot); }, 1000);
  }
};

}  // namespace nearfield
