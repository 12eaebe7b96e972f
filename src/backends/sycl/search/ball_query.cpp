// The scan of a ball query, with a query to each work item. A group loads a tile of points into
// local memory once for all its queries, and stops when none of them needs more.

#include "algorithms/search/ball_query.h"

#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {
namespace {

constexpr int kTile = 256;

/// A bit for each of 32 points that is within the probe's limit on the first three axes.
template <Metric kMetric, class T>
uint32_t mark_near(const Probe<T>& probe, const T* x) {
  uint32_t near = 0;
  for (int i = 0; i < 32; ++i) {
    const T distance = distance_of(kMetric, x[i] - probe.site.x, x[kTile + i] - probe.site.y,
                                   x[(2 * kTile) + i] - probe.site.z);
    near |= (distance <= probe.cutoff.limit ? 1U : 0U) << i;
  }
  return near;
}

/// Adds the hits of a tile to a row that has `found`, and returns its new length.
template <class T>
int64_t scan_tile(const SearchProblem<T>& problem, const FixedRows<T>& rows, const Probe<T>& probe,
                  const T* tile, int32_t first, int64_t found) {
  for (int word = 0; word < kTile && found < rows.k; word += 32) {
    // No other metric is below Chebyshev's.
    uint32_t near = problem.metric == Metric::l2 ? mark_near<Metric::l2>(probe, tile + word)
                                                 : mark_near<Metric::linf>(probe, tile + word);
    for (; near != 0 && found < rows.k; near &= near - 1) {
      const int at = word + static_cast<int>(sycl::ctz(near));
      const Site<T> point{tile[at], tile[kTile + at], tile[(2 * kTile) + at], first + at};
      T distance;
      if (problem.matches(probe, point, distance)) {
        rows.indices.set((probe.site.index * rows.k) + found++,
                         point.index - rows.index_base(probe));
      }
    }
  }
  return found;
}

template <class T>
void scan_group(sycl::nd_item<1> item, T* tile, const SearchProblem<T>& problem,
                const FixedRows<T>& rows, ScanBudget budget) {
  constexpr int32_t kDone = kLargest<int32_t>;
  const auto query = static_cast<int32_t>(item.get_global_id(0));
  const bool present = query < problem.queries.size;
  const Probe<T> probe = problem.probe(problem.queries.site(present ? query : 0));
  int32_t next = present && probe.begin < probe.cutoff.end ? probe.begin : kDone;
  int64_t found = 0;
  while (true) {
    // The queries of a group may be in several clouds.
    const int32_t first = sycl::reduce_over_group(item.get_group(), next, sycl::minimum<>());
    if (first == kDone) break;
    for (auto at = static_cast<int>(item.get_local_id(0)); at < kTile;
         at += static_cast<int>(item.get_local_range(0))) {
      const Site<T> site = first + at < problem.points.size ? problem.points.site(first + at)
                                                            : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, 0};
      tile[at] = site.x;
      tile[kTile + at] = site.y;
      tile[(2 * kTile) + at] = site.z;
    }
    sycl::group_barrier(item.get_group());
    if (next < first + kTile) {
      found = scan_tile(problem, rows, probe, tile, first, found);
      next = found < rows.k && first + kTile < probe.cutoff.end ? first + kTile : kDone;
      if (next != kDone && !budget.allows(next - probe.begin, found, rows.k)) {
        found = FixedRows<T>::kUnfinished;
        next = kDone;
      }
    }
    sycl::group_barrier(item.get_group());
  }
  if (present) rows.scanned[query] = found;
}

struct GroupBalls {
  static constexpr TreeCosts kTreeCosts{.per_call = 0, .per_point = 256, .per_query = 4096};

  template <class T>
  static void scan(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   ScanBudget budget) {
    const int size = smaller(exec.limits().group_size, 128);
    exec.launch_with_local<T>(
        "scan_balls", {.groups = ceil_div(problem.queries.size, size), .group_size = size},
        3 * kTile,
        [=](sycl::nd_item<1> item, T* tile) { scan_group(item, tile, problem, rows, budget); });
  }

  template <class T>
  static void select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& /*problem*/) {
    portable_table().knn(exec.context(), args);
  }
};

}  // namespace

void tuned_ball_query(const Context& ctx, const SelectArgs& args) {
  ball_query_by<Executor, GroupBalls>(ctx, args);
}

}  // namespace nearfield::xpu
