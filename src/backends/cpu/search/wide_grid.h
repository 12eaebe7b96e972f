#pragma once

// The cell list for more than three coordinates, a vector of points at a time.

#include <array>
#include <cstdint>

#include "algorithms/wide/grid.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/row_writer.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Lists the pairs of one query some at a time, since a branch on each could not be predicted.
template <class T>
class CellScan {
 public:
  /// The query's coordinates lie `step` apart. Of the probe it takes the limit and the indices.
  CellScan(const WideGridView<T>& grid, int64_t cloud, const T* query, int64_t step, T radius,
           const Probe<T>& probe)
      : grid_(&grid),
        runs_(grid.cells, cloud, query, step, grid.metric, radius),
        run_(runs_.positions(grid.starts)),
        query_(query),
        step_(step),
        probe_(&probe) {}

  /// Returns how many `pairs` now holds, which is none only at the end.
  NF_INLINE int next() {
    if (is_done_) return 0;
    return grid_->metric == Metric::l2 ? collect<true>() : collect<false>();
  }

  NF_INLINE PairArrays<T> pairs() { return {distances_.data(), indices_.data()}; }

 private:
  using Index = LaneInt<T>;
  static constexpr int kRoom = 128;

  template <bool kL2>
  __attribute__((noinline)) int collect() {
    const SortedColumns<T> columns = grid_->points;  // copies, which no store can change
    const uint32_t* starts = grid_->starts;
    const int64_t dim = grid_->dim;
    const bool adds = grid_->metric == Metric::l1;
    const Probe<T> probe = *probe_;
    const Vec<T> limit = broadcast(probe.cutoff.limit);
    int size = 0;
    for (Run run = run_;; run = runs_.positions(starts)) {
      for (; run.begin < run.end; run.begin += kLanes<T>) {
        if (size >= kRoom) {
          run_ = run;
          return size;
        }
        Vec<T> total{};
        for (int64_t axis = 0; axis < dim; ++axis) {
          const Vec<T> difference =
              load(columns.values + (axis * columns.pitch) + run.begin) - query_[axis * step_];
          const Vec<T> term = kL2 ? difference * difference : magnitude<T>(difference);
          total = kL2 || adds ? total + term : lane_max(total, term);
        }
        const Vec<Index> index = load_as<Index>(columns.order + run.begin);
        const LaneMask kept = at_most(total, limit) &
                              mask_of((index >= probe.lowest) & (index != probe.excluded)) &
                              ((1U << smaller<uint32_t>(run.end - run.begin, kLanes<T>)) - 1);
        store_selected(&distances_[size], total, kept);
        store_selected(&indices_[size], index, kept);
        size += count_lanes(kept);
      }
      if (!runs_.advance()) break;
    }
    is_done_ = true;
    return size;
  }

  std::array<T, kRoom + (3 * kLanes<T>)> distances_;
  std::array<Index, kRoom + (3 * kLanes<T>)> indices_;
  const WideGridView<T>* grid_;
  BoxRuns<T> runs_;
  Run run_;  // what is left of the current one
  const T* query_;
  int64_t step_;
  const Probe<T>* probe_;
  bool is_done_ = false;
};

/// For the portable passes.
template <class T>
struct VectorGrid : WideGridView<T> {
  template <class Visit>
  void for_each_near(int64_t cloud, const T* query, int64_t step, T radius, Visit visit) const {
    Probe<T> all = Probe<T>::idle();
    all.cutoff.limit = distance_limit(this->metric, radius);
    CellScan<T> scan(*this, cloud, query, step, radius, all);
    const PairArrays<T> pairs = scan.pairs();
    while (const int size = scan.next()) {
      for (int i = 0; i < size; ++i) visit(pairs.distance[i], static_cast<int32_t>(pairs.index[i]));
    }
  }
};

/// The passes, as PortableRows offers them.
class WideCellRows {
 public:
  static double quickly_counted(const Executor& /*exec*/) { return kQuicklyCounted; }

  template <class T>
  static void count(Executor& exec, const SearchProblem<T>& problem, const WideGridView<T>& grid,
                    int64_t* counts) {
    exec.for_blocks(problem.queries.size, kQueriesPerTask, [&](int64_t begin, int64_t end, int) {
      for (int64_t slot = begin; slot < end; ++slot) {
        const Probe<T> probe = problem.probe(grid.queries[slot]);
        int64_t found = 0;
        search(problem, grid, slot, probe, [&](PairArrays<T>, int size) { found += size; });
        counts[probe.site.index] = found;
      }
    });
  }

  template <class T>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const WideGridView<T>& grid,
                   const Rows<T>& rows) {
    exec.for_blocks(problem.queries.size, kQueriesPerTask, [&](int64_t begin, int64_t end, int) {
      for (int64_t slot = begin; slot < end; ++slot) {
        if (slot + 4 < end) __builtin_prefetch(rows.splits + grid.queries.order[slot + 4]);
        if (slot + 1 < end) prefetch_row(rows, grid.queries.order[slot + 1]);
        fill_at(problem, grid, rows, slot);
      }
    });
    fill_row_cut_twice(exec, problem, grid, rows);
  }

 private:
  static constexpr int kQueriesPerTask = 128;

  /// Calls `consume(pairs, size)`.
  template <class T, class Consume>
  static void search(const SearchProblem<T>& problem, const WideGridView<T>& grid, int64_t slot,
                     const Probe<T>& probe, Consume consume) {
    if (!is_finite(probe.site.x) || probe.cutoff.limit < 0) return;
    CellScan<T> scan(grid, problem.queries.cloud_of(probe.site.index), grid.queries.values + slot,
                     grid.queries.pitch, problem.radius, probe);
    const PairArrays<T> pairs = scan.pairs();
    while (int size = scan.next()) {
      for (int i = problem.exclude_coincident ? size : 0; i-- > 0;) {
        if (problem.keeps(probe, pairs.distance[i], static_cast<int32_t>(pairs.index[i]))) continue;
        pairs.distance[i] = pairs.distance[--size];
        pairs.index[i] = pairs.index[size];
      }
      consume(pairs, size);
    }
  }

  template <class T>
  static void fill_at(const SearchProblem<T>& problem, const WideGridView<T>& grid,
                      const Rows<T>& rows, int64_t slot) {
    Probe<T> probe = problem.probe(grid.queries[slot]);
    const Range slots = rows.slots(probe.site.index);
    if (rows.sort == Sort::none &&
        (!rows.may_cut || slots.size() == rows.counts[probe.site.index])) {
      search(problem, grid, slot, probe,
             [&, next = slots.begin](PairArrays<T> pairs, int size) mutable {
               write_pairs(rows, {.begin = next, .end = next + size}, pairs,
                           rows.index_base(probe));
               next += size;
             });
      return;
    }
    HeapRow<T> row = begin_row(problem, rows, probe);
    search(problem, grid, slot, probe, [&](PairArrays<T> pairs, int size) {
      for (int i = 0; i < size; ++i)
        row.add({pairs.distance[i], static_cast<int32_t>(pairs.index[i])}, probe);
    });
    row.finish();
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
