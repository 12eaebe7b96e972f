// The searches among points with more than three coordinates.

#include "algorithms/wide/grid.h"
#include "algorithms/wide/rows.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/first_k.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/wide_walk.h"

namespace nearfield::gpu {
namespace {

/// The tree, and how warps share the queries.
template <class T>
struct WideJob : WideView<T> {
  const T* query_columns;
  int per_warp;

  /// This lane's, or one with the index -1 that keeps nothing.
  [[nodiscard]] NF_DEVICE Probe<T> probe_in(const SearchProblem<T>& problem, unsigned block) const {
    const int64_t slot = (int64_t{block} * per_warp) + lane_id();
    if (lane_id() >= per_warp || slot >= problem.queries.size) return Probe<T>::idle();
    Probe<T> probe = problem.probe(this->queries[slot]);
    if (!is_finite(probe.site.x)) probe.cutoff.limit = -1;
    return probe;
  }

  [[nodiscard]] NF_DEVICE WideWalk<T> walk(typename WideWalk<T>::Shared& shared, unsigned block,
                                           Sort order, const Probe<T>& probe) const {
    return {*this, shared, query_columns, int64_t{block} * per_warp, per_warp, order, probe};
  }

  /// Calls `keep(pair)` in each lane for the pairs of its probe.
  template <class Keep>
  NF_DEVICE void for_each_match(const SearchProblem<T>& problem, unsigned block, Sort order,
                                const Probe<T>& probe, Keep keep) const {
    NF_SHARED(shared, typename WideWalk<T>::Shared);
    WideWalk<T> leaves = walk(shared, block, order, probe);
    for (uint32_t near = 0; leaves.next(near);) {
      for (; near != 0; near &= near - 1) {
        const Pair<T> pair = leaves.pair(lowest_bit(near));
        if (problem.keeps(probe, pair.distance, pair.index)) keep(pair);
      }
    }
  }

  [[nodiscard]] LaunchShape shape(const SearchProblem<T>& problem) const {
    LaunchShape blocks = query_blocks(problem, per_warp, 1);
    blocks.shared_bytes = WideWalk<T>::shared_bytes(this->dim);
    return blocks;
  }
};

template <class T>
NF_DEVICE void count_wide_kernel(Block<kWarpSize> block, const SearchProblem<T>& problem,
                                 const WideJob<T>& job, int64_t* counts) {
  const Probe<T> probe = job.probe_in(problem, block.x);
  int64_t found = 0;
  job.for_each_match(problem, block.x, Sort::none, probe, [&](const Pair<T>&) { ++found; });
  if (probe.site.index >= 0) counts[probe.site.index] = found;
}

/// Each lane fills its row in place: of a radius search, or with `rows.k` of a selection.
template <class T>
NF_DEVICE void fill_wide_kernel(Block<kWarpSize> block, const SearchProblem<T>& problem,
                                const WideJob<T>& job, const FixedRows<T>& rows) {
  Probe<T> probe = job.probe_in(problem, block.x);
  const bool selects = rows.k > 0;
  if (probe.site.index >= 0 && selects && rows.is_finished(probe.site.index))
    probe = Probe<T>::idle();
  const bool present = probe.site.index >= 0;
  const Range slots = present && selects ? rows.slots(probe.site.index) : Range{};
  HeapRow<T> row = present && !selects
                       ? begin_row<T>(problem, rows, probe)
                       : HeapRow<T>(StoredRow<T>::of(problem, rows, probe, slots), true);
  const Sort order = selects ? rows.sort : rows.may_cut ? Sort::distance : Sort::none;
  job.for_each_match(problem, block.x, order, probe,
                     [&](const Pair<T>& pair) { row.add(pair, probe); });
  const Range unused = row.finish();
  if (selects) rows.pad(unused);
}

template <class T, Sort kOrder, int kSlots, bool kLater>
NF_DEVICE void select_wide_kernel(Block<kWarpSize> block, const SearchProblem<T>& problem,
                                  const WideJob<T>& job, const FixedRows<T>& rows,
                                  Columns columns) {
  using Keys = PairKeys<T, kOrder>;
  using Lists = FirstK<Keys, kSlots, kLater>;
  NF_SHARED(queues, typename Lists::Shared);
  NF_SHARED(shared, typename WideWalk<T>::Shared);
  Probe<T> probe = job.probe_in(problem, block.x);
  if (probe.site.index >= 0 && rows.is_finished(probe.site.index)) probe = Probe<T>::idle();
  Lists lists(queues, columns, last_taken<Keys, kLater>(problem, rows, columns, probe), -1);
  WideWalk<T> leaves = job.walk(shared, block.x, kOrder, probe);
  for (bool more = true; more;) {
    uint32_t near = 0;
    more = leaves.next(near);
    do {
#pragma unroll 1
      for (int i = 0; i < Lists::kBatch && near != 0; ++i, near &= near - 1) {
        const Pair<T> pair = leaves.pair(lowest_bit(near));
        lists.offer(problem.keeps(probe, pair.distance, pair.index),
                    Keys::of(pair.distance, pair.index));
      }
      sync_warp();
      lists.settle(probe.cutoff, !more);
    } while (warp_any(near != 0));
  }
  write_lists<Keys>(lists, rows, probe.site.index, rows.index_base(probe));
}

/// Owns the memory behind a WideJob.
template <class T>
struct WidePlan {
  WideTree<T> tree;
  Scratch<T> query_columns;
  WideJob<T> job;

  WidePlan(Executor& exec, const SearchArgs& args, const SearchProblem<T>& problem)
      : tree(build_wide_tree(exec, problem, args.tree)),
        query_columns(problem.self ? nullptr
                                   : transpose_in_blocks<kWide>(exec, problem.queries,
                                                                tree.query_order.get())) {
    job = {tree.view, problem.self ? tree.view.columns : query_columns.get(),
           WideWalk<T>::queries_per_warp(exec, problem.queries.size)};
  }
};

/// As PortableRows.
struct WideRows {
  static double quickly_counted(const Executor& exec) { return 0x1p32 * exec.processors(); }

  template <class T>
  static void count(Executor& exec, const SearchProblem<T>& problem, const WideJob<T>& job,
                    int64_t* counts) {
    exec.launch("count_wide", kernel<count_wide_kernel<T>>(), job.shape(problem), problem, job,
                counts);
  }

  template <class T>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const WideJob<T>& job,
                   const Rows<T>& rows) {
    exec.launch("fill_wide", kernel<fill_wide_kernel<T>>(), job.shape(problem), problem, job,
                FixedRows<T>{rows, 0, nullptr, false});
    fill_row_cut_twice<T, WideView<T>>(exec, problem, job, rows);
  }
};

template <class T, class View>
void fill_from_cells(Executor& exec, const SearchProblem<T>& problem, const View& grid,
                     const Rows<T>& rows) {
  exec.for_each(
      "fill_from_cells", problem.queries.size,
      [=] NF_HD(int64_t slot) {
        Probe<T> probe = problem.probe(grid.queries[slot]);
        HeapRow<T> row = begin_row(problem, rows, probe);
        for_each_match(problem, grid, slot, probe,
                       [&](T distance, int32_t index) { row.add({distance, index}, probe); });
        row.finish();
      },
      1000);
}

/// As PortableRows, with a lane to a query. Those of a warp lie in cells that follow each other.
struct WideCellRows : PortableRows {
  static double quickly_counted(const Executor& exec) { return WideRows::quickly_counted(exec); }

  template <class T, class View>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const View& grid,
                   const Rows<T>& rows) {
    fill_from_cells(exec, problem, grid, rows);
    fill_row_cut_twice(exec, problem, grid, rows);
  }
};

template <Sort kOrder, class T>
void select_in_passes(Executor& exec, const SearchProblem<T>& problem, const WideJob<T>& job,
                      const FixedRows<T>& rows) {
  constexpr int kFewestSlots = kOrder == Sort::index ? kMostSlots : 4 * sizeof(T);
  in_passes<kFewestSlots>(rows.k, [&](auto slots, auto later, Columns columns) {
    exec.launch("select_wide", kernel<select_wide_kernel<T, kOrder, slots(), later()>>(),
                job.shape(problem), problem, job, rows, columns);
  });
}

}  // namespace

Neighbors wide_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  Executor exec(ctx);
  return with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    constexpr double kMostCost = 4096;
    if (pays_to_sort<Executor>(problem, problem.points)) {
      if (const auto grid = build_wide_grid(exec, args, problem, kMostCost)) {
        constexpr int kFewAxes = 5;
        if (grid->view.cells.num_axes > kFewAxes)
          return search_rows<WideCellRows>(exec, args, problem, grid->view);
        return search_rows<WideCellRows>(exec, args, problem,
                                         grid->view.template by<BoxRuns<T, kFewAxes>>());
      }
    }
    return search_rows<WideRows>(exec, args, problem, WidePlan<T>(exec, args, problem).job);
  });
}

void wide_select(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    const auto rows = FixedRows<T>::of(args);
    const WidePlan<T> plan(exec, args, problem);
    // Each pass works out the distances again.
    if (args.k > 16 * kMostSlots) {
      exec.launch("fill_wide", kernel<fill_wide_kernel<T>>(), plan.job.shape(problem), problem,
                  plan.job, rows);
      return;
    }
    args.order == Sort::index ? select_in_passes<Sort::index>(exec, problem, plan.job, rows)
                              : select_in_passes<Sort::distance>(exec, problem, plan.job, rows);
  });
}

}  // namespace nearfield::gpu
