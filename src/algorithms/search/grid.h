#pragma once

// A hashed grid, for one radius. Cells are a little wider than the radius, and cell (x, y, z) goes
// to bucket (x + y * step_y + z * step_z) mod 2^bits. That needs no bounding box, so outliers cost
// nothing. And because the hash is linear, all queries of a bucket have the same candidates,
// whichever cells they are in: nine runs of three buckets, which never overlap.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "algorithms/scratch.h"
#include "algorithms/search/problem.h"

namespace nearfield {

/// The low bits of floor(coordinate * cells_per_unit), with the product taken exactly: rounded, it
/// could put neighbours two cells apart.
template <class T>
NF_INLINE uint32_t cell_of(T coordinate, T cells_per_unit) {
  const T product = coordinate * cells_per_unit;
  // Out here floats lie more than a cell apart, so only equal coordinates are in range of each
  // other. The product's low bits would all be zero.
  constexpr auto kSparse = static_cast<T>(uint64_t{2} << std::numeric_limits<T>::digits);
  if (!(absolute(product) < kSparse)) {
    uint64_t bits = bits_of(coordinate);
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15U;
    return static_cast<uint32_t>(bits >> 32);
  }
  auto cell = static_cast<int64_t>(product);
  if (static_cast<T>(cell) > product) --cell;
  if (static_cast<T>(cell) == product) {
    cell += static_cast<int64_t>(std::floor(std::fma(coordinate, cells_per_unit, -product)));
  }
  return static_cast<uint32_t>(cell);
}

/// Positions [begin, end) among the sorted points. They count on past the last point, from the
/// first one again, where a run of buckets wraps around the table's end.
struct Run {
  uint32_t begin;
  uint32_t end;
};

template <class T>
struct GridHash {
  static constexpr int kRuns = 9;
  /// Runs stay apart in the smallest table if they serve up to this many adjacent buckets at once.
  static constexpr uint32_t kMaxSpan = 8;
  /// The table of starts goes on for this many entries, so that no run has to wrap around in it.
  static constexpr uint32_t kWrappedStarts = kMaxSpan + 2;

  T cells_per_unit;
  int bits;
  uint32_t step_y, step_z;
  int first_run, end_run;  ///< Points with fewer than three coordinates need only the middle ones.

  static GridHash of(const SearchProblem<T>& problem) {
    const T reach = axis_reach(problem.metric, problem.radius);
    const int width = std::bit_width(static_cast<uint32_t>(larger(problem.points.size - 1, 1)));
    const int bits = clamped(width, 9, 30);
    // The inverse powers of the plastic number spread the lines of cells evenly over the table.
    const auto step = [bits](double share) {
      return static_cast<uint32_t>(share * (1 << bits)) | 1U;
    };
    const int num_runs = std::array{1, 3, kRuns}.at(smaller<int64_t>(problem.points.dim, 3) - 1);
    return {.cells_per_unit = reach < kLargest<T> / 8 ? 1 / reach : 0,
            .bits = bits,
            .step_y = step(0.7548776662466927),
            .step_z = step(0.5698402909980532),
            .first_run = (kRuns - num_runs) / 2,
            .end_run = (kRuns + num_runs) / 2};
  }

  [[nodiscard]] NF_INLINE uint32_t num_buckets() const { return 1U << bits; }

  [[nodiscard]] NF_INLINE uint32_t bucket_of(const Site<T>& site, int64_t cloud) const {
    // Points that match nothing are spread out, so that no bucket fills up with them.
    if (!is_finite(site.x)) return scramble(site.index);
    return bucket_at({cell_of(site.x, cells_per_unit), cell_of(site.y, cells_per_unit),
                      cell_of(site.z, cells_per_unit)},
                     cloud);
  }

  /// Cells that are up to two apart on each axis never share one.
  [[nodiscard]] NF_INLINE uint32_t bucket_at(const std::array<uint32_t, 3>& cell,
                                             int64_t cloud) const {
    return (cell[0] + (cell[1] * step_y) + (cell[2] * step_z) + scramble(cloud)) &
           (num_buckets() - 1);
  }

  /// At most how far a coordinate is from the cell before its own (side 0) or after it (side 2).
  [[nodiscard]] NF_INLINE T gap_to_cell(T coordinate, int side) const {
    const T product = coordinate * cells_per_unit;
    const T margin = (absolute(product) + 8) * std::numeric_limits<T>::epsilon();
    const T below = product - std::floor(product);
    // So near a wall, it may belong to the cell on either side.
    if (side == 1 || !(below > margin && below < 1 - margin)) return 0;
    return ((side == 0 ? below : 1 - below) - margin) / cells_per_unit;
  }

  /// At most the distance from a site to the points in one of the 27 cells around it, which are
  /// counted run by run.
  [[nodiscard]] NF_INLINE T distance_to_cell(Metric metric, const Site<T>& site, int cell) const {
    return distance_of(metric, gap_to_cell(site.x, cell % 3), gap_to_cell(site.y, cell / 3 % 3),
                       gap_to_cell(site.z, cell / 9));
  }

  /// The same for all of them.
  [[nodiscard]] NF_INLINE std::array<T, 27> distances_to_cells(Metric metric,
                                                               const Site<T>& site) const {
    const auto gaps = [this](T coordinate) {
      return std::array<T, 3>{gap_to_cell(coordinate, 0), 0, gap_to_cell(coordinate, 2)};
    };
    const std::array sides{gaps(site.x), gaps(site.y), gaps(site.z)};
    std::array<T, 27> distances{};
    for (int cell = 0; cell < 27; ++cell) {
      distances[cell] =
          distance_of(metric, sides[0][cell % 3], sides[1][cell / 3 % 3], sides[2][cell / 9]);
    }
    return distances;
  }

  /// Where one of the runs around `bucket` starts.
  [[nodiscard]] NF_INLINE uint32_t run_start(uint32_t bucket, int run) const {
    const auto dy = static_cast<uint32_t>((run % 3) - 1);
    const auto dz = static_cast<uint32_t>((run / 3) - 1);
    return (bucket - 1 + (dy * step_y) + (dz * step_z)) & (num_buckets() - 1);
  }

  [[nodiscard]] NF_INLINE uint32_t scramble(int64_t number) const {
    return (static_cast<uint32_t>(number) * 0x9e3779b9U) >> (32 - bits);
  }
};

/// The grid as kernels see it. Points and queries are sorted by bucket, and by index within one.
template <class T>
struct GridView {
  GridHash<T> hash;
  const Site<T>* points;
  uint32_t num_points;
  const uint32_t* starts;  ///< Of each bucket, and `kWrappedStarts` more.
  const Site<T>* queries;
  const uint32_t* query_buckets;

  /// One of the runs that hold the candidates for the `span` buckets from `bucket` on.
  [[nodiscard]] NF_INLINE Run run(uint32_t bucket, int run, uint32_t span = 1) const {
    const uint32_t first = hash.run_start(bucket, run);
    return {.begin = starts[first], .end = starts[first + span + 2]};
  }

  /// The bucket of one of the cells of `distance_to_cell`.
  [[nodiscard]] NF_INLINE Run cell(uint32_t bucket, int cell) const {
    const uint32_t own = (hash.run_start(bucket, cell / 3) + (cell % 3)) & (hash.num_buckets() - 1);
    return {.begin = starts[own], .end = starts[own + 1]};
  }

  [[nodiscard]] NF_INLINE const Site<T>& point(uint32_t position) const {
    return points[smaller(position, position - num_points)];
  }

  /// Calls `visit` with each point that the query at `slot` might keep.
  template <class Visit>
  NF_INLINE void walk(int64_t slot, const Probe<T>& /*probe*/, Range /*cloud*/, Visit visit) const {
    for (int r = hash.first_run; r < hash.end_run; ++r) {
      const Run candidates = run(query_buckets[slot], r);
      for (uint32_t at = candidates.begin; at < candidates.end; ++at) visit(point(at));
    }
  }
};

/// What is sorted into buckets. `put(position, index)` stores a point at its place.
template <class T>
struct GridPlaces {
  Clouds<T> clouds;
  GridHash<T> hash;
  Site<T>* sites;

  [[nodiscard]] NF_INLINE uint32_t bucket_of(int32_t index) const {
    return hash.bucket_of(clouds.site(index), clouds.cloud_of(index));
  }

  NF_INLINE void put(int64_t position, int32_t index) const {
    sites[position] = clouds.site(index);
  }
};

struct Buckets {
  Scratch<uint32_t> sorted;  ///< That of each position.
  Scratch<uint32_t> starts;  ///< May be null, unless they were asked for.
};

template <class T, class Exec>
Scratch<uint32_t> bucket_starts(Exec& exec, const uint32_t* buckets, uint32_t size,
                                const GridHash<T>& hash) {
  constexpr uint32_t kBlock = Exec::kSerialItems;
  static_assert(512 % kBlock == 0, "no block may straddle the end of the smallest table");
  const uint32_t num_buckets = hash.num_buckets();
  const int64_t num_blocks = ceil_div(num_buckets + GridHash<T>::kWrappedStarts, kBlock);
  auto table = exec.template scratch<uint32_t>(num_blocks * kBlock);
  uint32_t* starts = table.get();
  exec.for_each(
      "grid_starts", num_blocks,
      [=] NF_HD(int64_t block) {
        const auto first = static_cast<uint32_t>(block * kBlock);
        const uint32_t lap = first < num_buckets ? 0 : size;
        uint32_t bucket = first & (num_buckets - 1);
        const auto reached = [&](uint32_t at) { return buckets[at] >= bucket; };
        uint32_t at = first_where(0U, size, reached);
        for (uint32_t i = 0; i < kBlock; ++i, ++bucket) {
          // Gallop: most buckets are empty, and a few may be huge.
          uint32_t stride = 1;
          for (; stride <= size - at && !reached(at + stride - 1); stride *= 2) at += stride;
          at = first_where(at, at + smaller(stride - 1, size - at), reached);
          starts[first + i] = lap + at;
        }
      },
      3 * kBlock);
  return table;
}

/// `Places` is like GridPlaces. Points keep their order within a bucket.
template <class Exec, class Places>
Buckets sort_by_bucket(Exec& exec, const Places& places, bool with_starts) {
  const int32_t size = places.clouds.size;
  auto buckets = exec.template scratch<uint32_t>(size);
  auto order = exec.template scratch<int32_t>(size);
  uint32_t* bucket = buckets.get();
  int32_t* index = order.get();
  exec.for_each(
      "grid_buckets", size,
      [=] NF_HD(int64_t i) {
        index[i] = static_cast<int32_t>(i);
        bucket[i] = places.bucket_of(index[i]);
      },
      10);
  exec.sort_by_key(buckets, order, size, places.hash.bits);
  const int32_t* sorted = order.get();
  exec.for_each("place_sites", size, [=] NF_HD(int64_t i) { places.put(i, sorted[i]); }, 5);
  return {buckets, with_starts ? bucket_starts(exec, buckets.get(), size, places.hash) : nullptr};
}

/// The way to sort that every back end has.
struct SortByKey {
  template <class Exec, class Places>
  Buckets operator()(Exec& exec, const Places& places, bool with_starts) const {
    return sort_by_bucket(exec, places, with_starts);
  }
};

/// Owns the memory behind a GridView.
template <class T>
struct Grid {
  Scratch<Site<T>> points, queries;
  Buckets point_buckets, query_buckets;
  GridView<T> view;
};

template <class T, class Exec, class Sorter = SortByKey>
Grid<T> build_grid(Exec& exec, const SearchProblem<T>& problem, Sorter sort = {}) {
  const auto hash = GridHash<T>::of(problem);
  Grid<T> grid;
  grid.queries = grid.points = exec.template scratch<Site<T>>(problem.points.size);
  grid.query_buckets = grid.point_buckets =
      sort(exec, GridPlaces<T>{problem.points, hash, grid.points.get()}, true);
  if (!problem.self) {
    grid.queries = exec.template scratch<Site<T>>(problem.queries.size);
    grid.query_buckets =
        sort(exec, GridPlaces<T>{problem.queries, hash, grid.queries.get()}, false);
  }
  grid.view = {.hash = hash,
               .points = grid.points.get(),
               .num_points = static_cast<uint32_t>(problem.points.size),
               .starts = grid.point_buckets.starts.get(),
               .queries = grid.queries.get(),
               .query_buckets = grid.query_buckets.sorted.get()};
  return grid;
}

}  // namespace nearfield
