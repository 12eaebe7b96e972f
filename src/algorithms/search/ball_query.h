#pragma once

// A ball query first scans each cloud in the order of its indices, which ends once a row is full.
// On a large cloud a row gives up as soon as its hits come too slowly, and is left to the tree.

#include <cstdint>

#include "algorithms/search/select.h"

namespace nearfield {

/// How many points a scan may be expected to take.
struct ScanBudget {
  static constexpr int64_t kUnlimited = kLargest<int32_t>;

  int64_t points;

  /// Whether to go on, with `found` of `k` pairs after `scanned` points.
  [[nodiscard]] NF_INLINE bool allows(int64_t scanned, int64_t found, int64_t k) const {
    return points == kUnlimited || scanned * smaller(k, kUnlimited) <= (found + 1) * points;
  }
};

/// What the tree costs, in the time that a scan takes for one pair.
struct TreeCosts {
  int64_t per_call;
  int64_t per_point;
  int64_t per_query;
};

template <class T>
ScanBudget scan_budget(const SearchProblem<T>& problem, const TreeCosts& costs) {
  const int64_t num_queries = problem.queries.size;
  const int64_t tree =
      costs.per_query + ((costs.per_call + (costs.per_point * problem.points.size)) / num_queries);
  if (problem.points.largest_cloud() <= tree) {
    return {ScanBudget::kUnlimited};
  }
  return {smaller(tree, ScanBudget::kUnlimited - 1)};
}

template <class T, class Exec>
void scan_balls(Exec& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                ScanBudget budget) {
  exec.for_each(
      "scan_balls", problem.queries.size,
      [=] NF_HD(int64_t query) {
        allow_interruption();
        const Probe<T> probe = problem.probe(problem.queries.site(static_cast<int32_t>(query)));
        int64_t found = 0;
        for (int32_t at = probe.begin; at < probe.cutoff.end && found < rows.k; ++at) {
          if (!budget.allows(at - probe.begin, found, rows.k)) {
            found = FixedRows<T>::kUnfinished;
            break;
          }
          T distance;
          if (problem.matches(probe, problem.points.site(at), distance)) {
            rows.indices.set((query * rows.k) + found++, at - rows.index_base(probe));
          }
        }
        rows.scanned[query] = found;
      },
      2000);
}

/// Pads every `step`-th slot of a row with `found` pairs, from the `first` unused one on.
template <class T>
NF_INLINE void pad_ball(const SearchProblem<T>& problem, const FixedRows<T>& rows, int64_t query,
                        int64_t found, int first = 0, int step = 1) {
  const Range slots = rows.slots(query);
  int64_t filler = -1;
  if (rows.pads_with_first && found > 0) {
    filler = rows.indices.get(slots.begin);
  } else if (rows.pads_with_first) {
    const Range cloud =
        problem.points.range_of(problem.queries.cloud_of(static_cast<int32_t>(query)));
    if (cloud.size() > 0) filler = rows.local_indices ? 0 : cloud.begin;
  }
  for (int64_t at = slots.begin + found + first; at < slots.end; at += step)
    rows.indices.set(at, filler);
}

/// Counts the rows that the tree has filled, and pads all.
template <class T, class Exec>
void pad_balls(Exec& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows) {
  exec.for_each(
      "pad_balls", problem.queries.size,
      [=] NF_HD(int64_t query) {
        const Range slots = rows.slots(query);
        if (!rows.is_finished(query)) {
          const auto unused = [&](int64_t at) { return rows.indices.get(at) < 0; };
          rows.scanned[query] = first_where(slots.begin, slots.end, unused) - slots.begin;
        }
        pad_ball(problem, rows, query, rows.scanned[query]);
      },
      20);
}

/// `Kernels` has `kTreeCosts`, and `scan` and `select` like `scan_balls` and `select_by_tree`.
template <class Exec, class Kernels>
void ball_query_by(const Context& ctx, const SelectArgs& args) {
  Exec exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    const auto rows = FixedRows<T>::of(args);
    const ScanBudget budget = scan_budget(problem, Kernels::kTreeCosts);
    Kernels::scan(exec, problem, rows, budget);
    if (budget.points != ScanBudget::kUnlimited) Kernels::select(exec, args, problem);
    pad_balls(exec, problem, rows);
  });
}

struct PortableBalls {
  static constexpr TreeCosts kTreeCosts{.per_call = 0, .per_point = 32, .per_query = 1024};

  template <class Exec, class T>
  static void scan(Exec& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   ScanBudget budget) {
    scan_balls(exec, problem, rows, budget);
  }

  template <class Exec, class T>
  static void select(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
    select_by_tree(exec, args, problem);
  }
};

}  // namespace nearfield
