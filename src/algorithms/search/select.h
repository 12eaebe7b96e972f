#pragma once

// Searches that keep the first k pairs of each row: by distance in kNN, by index in a ball query.

#include <cstdint>

#include "algorithms/search/problem.h"
#include "algorithms/search/row_order.h"
#include "algorithms/search/tree.h"
#include "algorithms/wide/build.h"

namespace nearfield {

/// Rows of k slots. Of their base, `counts`, `splits` and what concerns cuts are not used.
template <class T>
struct FixedRows : Rows<T> {
  static constexpr int64_t kUnfinished = -1;

  int64_t k;
  /// In a ball query: how many pairs a scan has put in each row, or `kUnfinished`.
  int64_t* scanned;
  bool pads_with_first;

  static FixedRows of(const SelectArgs& args) {
    FixedRows rows{};
    rows.indices = IndexArray::of(args.indices);
    rows.distances = data_or_null<T>(args.distances);
    rows.shifts = data_or_null<int32_t>(args.shifts);
    rows.sort = args.order;
    rows.take_root = args.take_root;
    rows.local_indices = args.local_indices;
    rows.k = args.k;
    rows.scanned = data_or_null<int64_t>(args.counts);
    rows.pads_with_first = args.pad_with_first;
    return rows;
  }

  [[nodiscard]] NF_INLINE Range slots(int64_t query) const {
    return {.begin = query * k, .end = (query + 1) * k};
  }

  [[nodiscard]] NF_INLINE bool is_finished(int64_t query) const {
    return scanned != nullptr && scanned[query] != kUnfinished;
  }

  /// Takes the root if that is asked for.
  NF_INLINE void write(int64_t at, T distance, int32_t index) const {
    this->indices.set(at, index);
    if (this->distances == nullptr) return;
    this->distances[at] = this->take_root ? std::sqrt(distance) : distance;
  }

  NF_INLINE void pad(Range unused) const {
    for (int64_t at = unused.begin; at < unused.end; ++at) write(at, kInfinity<T>, -1);
  }
};

/// Calls `keep(pair)` for the pairs that the probe keeps, which may narrow meanwhile. Those that
/// are early in `order` tend to come first.
template <class T, class Keep>
NF_INLINE void for_each_match_in_order(const SearchProblem<T>& problem, const TreeView<T>& tree,
                                       const Probe<T>& probe, Sort order, Keep keep) {
  if (!is_finite(probe.site.x)) return;
  const auto reaches = [&](const Box<T>& box, Pair<T>& rank) {
    rank = {box.distance(problem.metric, probe.site), box.first};
    return box.matters(problem, probe, rank.distance);
  };
  tree.for_each_leaf_in_order(probe.cloud(), order, reaches, [&](Range leaf) {
    for (int64_t at = leaf.begin; at < leaf.end; ++at) {
      Pair<T> pair{0, tree.points[at].index};
      if (problem.matches(probe, tree.points[at], pair.distance)) keep(pair);
    }
  });
}

template <class T, class View>
NF_HD void select_row(const SearchProblem<T>& problem, const View& tree, const FixedRows<T>& rows,
                      const Site<T>& query) {
  if (rows.is_finished(query.index)) return;
  allow_interruption();
  Probe<T> probe = problem.probe(query);
  HeapRow<T> row(StoredRow<T>::of(problem, rows, probe, rows.slots(query.index)), true);
  for_each_match_in_order(problem, tree, probe, rows.sort,
                          [&](const Pair<T>& pair) { row.add(pair, probe); });
  rows.pad(row.finish());
}

/// Fills and pads the rows that are not finished, with one query per work item.
template <class T, class View, class Exec>
void select_rows(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem,
                 const View& tree) {
  const auto rows = FixedRows<T>::of(args);
  exec.for_each(
      "select_rows", problem.queries.size,
      [=] NF_HD(int64_t slot) { select_row(problem, tree, rows, tree.queries[slot]); }, 3000);
}

template <class T, class Exec>
void select_by_tree(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  if (problem.is_wide()) {
    select_rows(exec, args, problem, build_wide_tree(exec, problem, args.tree).view);
  } else {
    select_rows(exec, args, problem, build_tree(exec, problem, args.tree).view);
  }
}

template <class Exec>
void portable_knn(const Context& ctx, const SelectArgs& args) {
  Exec exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { select_by_tree(exec, args, SearchProblem<T>::of(args)); });
}

template <class Exec>
TreeMemory build_index(const Context& ctx, const CloudsArgs& points) {
  Exec exec(ctx);
  exec.stop_sharing();
  return with_coordinate_type(points, [&]<class T>(T) {
    const auto clouds = Clouds<T>::of(points);
    return clouds.dim > 3 ? build_wide_memory(exec, clouds)
                          : build_tree_memory(exec, clouds, curves_through(exec, clouds));
  });
}

}  // namespace nearfield
