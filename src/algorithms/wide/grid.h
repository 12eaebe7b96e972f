#pragma once

// A cell list for one radius, among points with more than three coordinates. It takes one sort,
// where the tree takes one for each level, but is only quick if the points spread over few axes and
// evenly enough. That is checked, and the tree takes all other searches.

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>

#include "algorithms/search/radius_search.h"
#include "algorithms/wide/rows.h"
#include "algorithms/wide/runs.h"

namespace nearfield {

/// Points in the order of their cells, axis by axis. One that matches nothing is all NaN.
template <class T>
struct SortedColumns {
  T* values;
  int32_t* order;
  int64_t pitch;  ///< From axis to axis. Both leave room for a vector at the end.

  /// Only with its first coordinate.
  [[nodiscard]] NF_INLINE Site<T> operator[](int64_t slot) const {
    return {values[slot], 0, 0, order[slot]};
  }
};

/// The grid as kernels see it. `Runs` is one of runs.h.
template <class T, class Runs = BallRuns<T>>
struct WideGridView {
  WideCells<T> cells;
  const uint32_t* starts;
  SortedColumns<T> points, queries;
  int64_t dim;
  Metric metric;

  template <class Other>
  [[nodiscard]] WideGridView<T, Other> by() const {
    return {cells, starts, points, queries, dim, metric};
  }

  /// Calls `visit(distance, index)` for the cloud's points within the radius. The query's
  /// coordinates lie `step` apart.
  template <class Visit>
  NF_INLINE void for_each_near(int64_t cloud, const T* query, int64_t step, T radius,
                               Visit visit) const {
    const T limit = distance_limit(metric, radius);
    Runs runs(cells, cloud, query, step, metric, radius);
    do {
      const Run run = runs.positions(starts);
      for (uint32_t first = run.begin & -kPiece; first < run.end; first += kPiece) {
        const Piece distances = metric == Metric::l2 ? measure(Metric::l2, first, query, step)
                                                     : measure(metric, first, query, step);
        uint32_t near = 0;
        NF_UNROLL_ON_DEVICES
        for (uint32_t i = 0; i < kPiece; ++i) {
          const bool inside = first + i - run.begin < run.end - run.begin;
          near |= inside && distances.values[i] <= limit ? 1U << i : 0;
        }
        for (uint64_t left = near; left != 0;) {
          const int at = pop_bit(left);
          visit(distances[at], points.order[first + at]);
        }
      }
    } while (runs.advance());
  }

 private:
  static constexpr uint32_t kPiece = 4;

  /// What a GPU loads at once.
  struct alignas(16) Piece {
    std::array<T, kPiece> values;

    /// An index that is not constant would take the values out of their registers.
    [[nodiscard]] NF_INLINE T operator[](int at) const {
      const T low = at % 2 == 0 ? values[0] : values[1];
      const T high = at % 2 == 0 ? values[2] : values[3];
      return at < 2 ? low : high;
    }
  };

  [[nodiscard]] NF_INLINE Piece measure(Metric known, uint32_t first, const T* query,
                                        int64_t step) const {
    Piece distances{};
    const T* column = points.values + first;
    for (auto left = static_cast<int>(dim); left > 0; --left) {
      const Piece piece = *reinterpret_cast<const Piece*>(column);
      NF_UNROLL_ON_DEVICES
      for (uint32_t i = 0; i < kPiece; ++i)
        distances.values[i] = extend_distance(known, distances.values[i], piece.values[i] - *query);
      column += points.pitch;
      query += step;
    }
    return distances;
  }
};

/// As in algorithms/search/portable_rows.h.
template <class T, class Runs, class Keep>
NF_INLINE void for_each_match(const SearchProblem<T>& problem, const WideGridView<T, Runs>& grid,
                              int64_t slot, const Probe<T>& probe, Keep keep) {
  if (!is_finite(probe.site.x) || probe.cutoff.limit < 0) return;
  grid.for_each_near(problem.queries.cloud_of(probe.site.index), grid.queries.values + slot,
                     grid.queries.pitch, problem.radius, [&](T distance, int32_t index) {
                       if (problem.keeps(probe, distance, index)) keep(distance, index);
                     });
}

/// As GridPlaces. Points that match nothing come last.
template <class T>
struct CellPlaces {
  Clouds<T> clouds;
  GridHash<T> hash;
  WideCells<T> cells;
  SortedColumns<T> columns;

  [[nodiscard]] NF_INLINE uint32_t bucket_of(int32_t index) const {
    return is_finite(clouds.site(index).x)
               ? cells.cell_of(clouds.cloud_of(index), clouds.row(index))
               : hash.num_buckets() - 1;
  }

  NF_INLINE void put(int64_t position, int32_t index) const {
    const bool finite = is_finite(clouds.site(index).x);
    columns.order[position] = index;
    for (int64_t axis = 0; axis < clouds.dim; ++axis)
      columns.values[(axis * columns.pitch) + position] =
          finite ? clouds.row(index)[axis] : kNaN<T>;
  }
};

/// The mean cost of a query, from a sample. Infinite if a cell is crowded, which few queries might
/// meet. `buckets` has the cell at each position. Waits.
template <class T, class Exec>
double sampled_cost(Exec& exec, const SearchProblem<T>& problem, const WideGridView<T>& grid,
                    const uint32_t* buckets) {
  constexpr int64_t kSamples = 256;
  constexpr int64_t kCrowd = 1024;
  using Costs = std::array<float, kSamples>;
  const auto memory = exec.template scratch<Costs>(1);
  Costs* costs = memory.get();
  exec.for_each(
      "sample_cells", kSamples,
      [=] NF_HD(int64_t sample) {
        const int64_t slot = problem.queries.size * sample / kSamples;
        BallRuns<T> runs(grid.cells, problem.queries.cloud_of(grid.queries.order[slot]),
                         grid.queries.values + slot, grid.queries.pitch, problem.metric,
                         problem.radius);
        float cost = 0;
        do {
          const Run run = runs.positions(grid.starts);
          cost += static_cast<float>(run.end - run.begin + grid.cells.kRunCost);
        } while (runs.advance());
        const int64_t end = grid.starts[problem.points.num_clouds * grid.cells.per_cloud];
        for (int64_t at = sample * kCrowd; at + kCrowd < end; at += kSamples * kCrowd) {
          if (buckets[at] == buckets[at + kCrowd]) cost = kInfinity<float>;
        }
        (*costs)[sample] = cost;
      },
      100);
  const Costs found = exec.read(costs);
  return std::accumulate(found.begin(), found.end(), 0.0) / kSamples;
}

/// Owns the memory behind a WideGridView.
template <class T>
struct WideGrid {
  struct Sorted {
    Scratch<T> values;
    Scratch<int32_t> order;
    Buckets buckets;
  };

  Sorted points, queries;
  WideGridView<T> view;
};

/// Building it waits for the device, which a search with a capacity must not.
template <class Exec, class T>
bool may_use_wide_grid(const RadiusSearchArgs& args, const SearchProblem<T>& problem) {
  return suits_grid(args) && (Exec::kIsCpu || !args.options->capacity) &&
         problem.queries.size > 0 && problem.points.size > problem.points.num_clouds;
}

/// Gives nothing if a query would cost more than `most_cost` tests of a point.
template <class T, class Exec>
std::optional<WideGrid<T>> build_wide_grid(Exec& exec, const RadiusSearchArgs& args,
                                           const SearchProblem<T>& problem, double most_cost) {
  const auto hash = GridHash<T>::of(problem);
  const auto num_clouds = static_cast<double>(problem.points.num_clouds);
  const double room = std::floor((hash.num_buckets() - 1) / num_clouds);
  if (!may_use_wide_grid<Exec>(args, problem)) return {};
  const auto cells = WideCells<T>::of(find_widest_axes(exec, problem.points),
                                      axis_reach(problem.metric, problem.radius), room,
                                      problem.points.size / num_clouds);
  if (cells.cost > 2 * most_cost) return {};

  // The columns, and the keys, order and table with their second copies.
  const int64_t num_sites =
      int64_t{problem.points.size} + (problem.self ? 0 : problem.queries.size);
  if (!Exec::kIsCpu && problem.points.dim <= 8)
    exec.reserve((num_sites * ((problem.points.dim * int64_t{sizeof(T)}) + 32)) + (48 << 10));
  WideGrid<T> grid;
  const auto sort = [&](const Clouds<T>& clouds, WideGrid<T>::Sorted& sorted, bool with_starts) {
    const int64_t pitch = 16 * (ceil_div(clouds.size, 16) + 1);
    sorted.values = exec.template scratch<T>(pitch * clouds.dim);
    sorted.order = exec.template scratch<int32_t>(pitch);
    const SortedColumns<T> columns{sorted.values.get(), sorted.order.get(), pitch};
    sorted.buckets = sort_by_bucket(exec, CellPlaces<T>{clouds, hash, cells, columns}, with_starts);
    return columns;
  };
  const SortedColumns<T> points = sort(problem.points, grid.points, true);
  grid.view = {.cells = cells,
               .starts = grid.points.buckets.starts.get(),
               .points = points,
               .queries = problem.self ? points : sort(problem.queries, grid.queries, false),
               .dim = problem.points.dim,
               .metric = problem.metric};
  if (sampled_cost(exec, problem, grid.view, grid.points.buckets.sorted.get()) > most_cost)
    return {};
  return grid;
}

}  // namespace nearfield
