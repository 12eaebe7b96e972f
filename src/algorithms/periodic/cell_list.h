#pragma once

// A cell list, for about one radius and up to three coordinates. Each cell of the lattice is cut
// into bins that are as thick as the radius, and those are hashed as in algorithms/search/grid.h,
// so that empty space costs nothing. A query's candidates are the bins around its own. Where that
// leaves the cell, the bin comes from the other side, and all its points have the same shift.

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "algorithms/periodic/images.h"
#include "algorithms/search/grid.h"

namespace nearfield {

using Bin = std::array<uint32_t, 3>;
using Shift3 = std::array<int32_t, 3>;

/// A search that narrows as it goes takes the bins around a query in rounds: its own, those
/// straight along an axis, and the rest. Each round leaves out what is beyond reach by then.
struct BinRound {
  static constexpr int kCount = 3;

  int number;
  CellRange<3> in_reach;  ///< In bins from the query's.

  NF_INLINE bool operator()(const Shift3& away) const {
    int axes = 0;
    for (const int32_t steps : away) axes += steps != 0 ? 1 : 0;
    return smaller(axes, kCount - 1) == number && in_reach.holds(away);
  }
};

struct AllBins {
  NF_INLINE bool operator()(const Shift3& /*away*/) const { return true; }
};

/// The bins of one cloud.
template <class T>
struct Bins {
  using Vector = std::array<T, 3>;

  /// A bin on one axis, and the cell that it stands for.
  struct Step {
    uint32_t bin;
    int32_t cell;
  };

  std::array<Vector, 3> axes;  ///< The dual, or on an open axis a direction that no shift changes.
  Vector bins_per_unit;        ///< Along an open axis.
  Shift3 counts;               ///< In a cell. Zero on an open axis, where bins have no end.
  Shift3 spans;                ///< How many bins apart a pair may lie.
  int32_t num_near;            ///< Of the bins around a query. Zero if nothing matches.
  int32_t num_cells;           ///< That those lie in, or more. Negative if there are too many.

  /// `radius` is that of `axis_reach`.
  NF_HD static Bins of(const Wrapping<T, 3>& boxes, int64_t cloud, Metric metric, T radius,
                       int64_t num_points) {
    constexpr T kMostBins = 1 << 20;
    // With fewer, going through more bins takes longer than testing more points.
    constexpr int64_t kManyPoints = 128;
    Bins bins{};
    const Lattice<T, 3>& lattice = boxes.lattice(cloud);
    if (boxes.bounds[cloud].occupied == 0) return bins;
    const T length = boxes.widened(cloud, metric, radius);
    const Vector spans = boxes.spans(cloud, length);
    T num_near = 1;
    T num_cells = 1;
    for (int row = 0; row < 3; ++row) {
      if (lattice.repeats(row)) {
        // Strays are moved into the first and last bin, and a product with the count is rounded.
        const T span = spans[row] + (2 * boxes.bounds[cloud].stray.value()) + lattice.kRounding;
        if (!(2 * span * lattice.longest_step <= kMaxImageCells)) return crowded();
        const T fit = smaller((1 - lattice.kRounding) / span, kMostBins);
        // A cell with room for one bin gets two or three, which reach less far into the next.
        const int32_t count =
            fit < 1 ? 1 : round_down(fit < 2 && num_points >= kManyPoints ? 2 * fit : fit);
        bins.axes[row] = lattice.duals[row];
        bins.counts[row] = count;
        bins.spans[row] = round_down(span * static_cast<T>(count)) + 1;
        num_cells *= static_cast<T>((2 * ceil_div(bins.spans[row], count)) + 1);
      } else {
        bins.spans[row] = row < boxes.vectors.dim ? 1 : 0;
      }
      num_near *= static_cast<T>((2 * bins.spans[row]) + 1);
    }
    if (num_cells > kMaxImageCells) return crowded();
    bins.num_near = static_cast<int32_t>(num_near);
    bins.num_cells = static_cast<int32_t>(num_cells);
    bins.find_open_axes(lattice, boxes.vectors.dim, radius, length + (2 * boxes.slack(cloud, {})));
    return bins;
  }

  [[nodiscard]] NF_INLINE Bin bin_of(const Vector& inside) const {
    Bin bin{};
    for (int row = 0; row < 3; ++row) {
      const T at = Lattice<T, 3>::dot(inside, axes[row]);
      const auto count = static_cast<T>(counts[row]);
      bin[row] = counts[row] == 0 ? cell_of(at, bins_per_unit[row])
                                  : static_cast<uint32_t>(clamped(at * count, T{0}, count - 1));
    }
    return bin;
  }

  /// What lies `away` bins from another.
  [[nodiscard]] NF_INLINE Step step(int row, uint32_t from, int32_t away) const {
    const int32_t count = counts[row];
    if (count == 0) return {from + static_cast<uint32_t>(away), 0};
    if (count == 1) return {0, away};
    // With several bins to a cell, a span is no more than their count.
    const int32_t bin = static_cast<int32_t>(from) + away;
    const int32_t cell = (bin >= count ? 1 : 0) - (bin < 0 ? 1 : 0);
    return {static_cast<uint32_t>(bin - (cell * count)), cell};
  }

  /// Where one of the bins around another lies, by its number.
  [[nodiscard]] NF_INLINE Shift3 away_of(uint32_t number) const {
    Shift3 away{};
    for (int row = 0; row < 3; ++row) {
      const auto width = static_cast<uint32_t>((2 * spans[row]) + 1);
      away[row] = static_cast<int32_t>(number % width) - spans[row];
      number /= width;
    }
    return away;
  }

 private:
  NF_INLINE static Bins crowded() {
    Bins bins{};
    bins.num_cells = -1;
    return bins;
  }

  /// Coordinates that no shift moves come first, since their bins are exact.
  NF_INLINE void find_open_axes(const Lattice<T, 3>& lattice, int64_t dim, T radius, T length) {
    if (lattice.periodic_axes == (1U << dim) - 1) return;
    std::array<Vector, 3> units{};
    for (int row = 0; row < 3; ++row) {
      if (!lattice.repeats(row)) continue;
      Vector rest = lattice.divided(lattice.duals[row], lattice.cells_per_unit[row]);
      const T height = lattice.remove_shares(rest, units, 3);
      units[row] = lattice.divided(rest, height);
    }
    for (int row = 0; row < dim; ++row) {
      if (lattice.repeats(row)) continue;
      T best = 0;
      for (int axis = 0; axis < dim; ++axis) {
        Vector rest{};
        rest[axis] = 1;
        const T height = lattice.remove_shares(rest, units, 3);
        const T merit = lattice.moves(axis) ? height : 2 * height;
        if (merit <= best) continue;
        best = merit;
        axes[row] = lattice.divided(rest, height);
      }
      units[row] = axes[row];
      const T width = best == 2 ? radius : (length + drift(lattice, axes[row])) * T{1.0009765625};
      bins_per_unit[row] = width < kLargest<T> / 8 ? 1 / width : 0;
    }
  }

  /// More than the shifts in reach move a point along a direction.
  [[nodiscard]] NF_INLINE T drift(const Lattice<T, 3>& lattice, const Vector& direction) const {
    T sum = 0;
    for (int row = 0; row < 3; ++row) {
      if (!lattice.repeats(row)) continue;
      const auto& step = lattice.steps[row];
      sum += static_cast<T>(spans[row]) * (absolute(lattice.dot(lattice.offset(step), direction)) +
                                           (2 * lattice.kRounding * lattice.magnitude(step)));
    }
    return sum;
  }
};

/// Goes through the bins around one, in the order of `away_of`.
template <class T>
class NearBins {
 public:
  NF_INLINE NearBins(const Bins<T>& bins, const Bin& from)
      : bins_(&bins), from_(from), left_(bins.num_near) {
    for (int row = 0; row < 3; ++row) move(row, -bins.spans[row]);
  }

  [[nodiscard]] NF_INLINE bool has_more() const { return left_ > 0; }
  [[nodiscard]] NF_INLINE const Shift3& away() const { return away_; }
  [[nodiscard]] NF_INLINE const Bin& bin() const { return bin_; }
  [[nodiscard]] NF_INLINE const Shift3& cell() const { return cell_; }

  /// How many bins from this one on follow each other on the first axis, in one cell.
  [[nodiscard]] NF_INLINE uint32_t in_line() const {
    const auto left = static_cast<uint32_t>(bins_->spans[0] - away_[0] + 1);
    return bins_->counts[0] == 0 ? left : smaller(left, bins_->counts[0] - bin_[0]);
  }

  /// By at most those `in_line`.
  NF_INLINE void advance(uint32_t count = 1) {
    left_ -= static_cast<int32_t>(count);
    away_[0] += static_cast<int32_t>(count) - 1;
    for (int row = 0; row < 3; ++row) {
      const bool carries = away_[row] == bins_->spans[row];
      move(row, carries ? -away_[row] : away_[row] + 1);
      if (!carries) return;
    }
  }

 private:
  NF_INLINE void move(int row, int32_t away) {
    const auto step = bins_->step(row, from_[row], away);
    away_[row] = away;
    bin_[row] = step.bin;
    cell_[row] = step.cell;
  }

  const Bins<T>* bins_;
  Bin from_, bin_{};
  Shift3 away_{}, cell_{};
  int32_t left_;
};

/// The steps that lead to the bins, each for one item.
template <class T>
struct BinPlan {
  SearchProblem<T> problem;
  Wrapping<T, 3> boxes;
  Bins<T>* bins;
  T radius;
  int32_t most_cells;  ///< A cloud whose queries reach into more gets no bins.

  /// Of the points, and the queries after them.
  [[nodiscard]] NF_INLINE int64_t num_positions() const {
    return int64_t{problem.points.size} + (problem.self ? 0 : problem.queries.size);
  }

  template <class Exec>
  NF_INLINE void survey(int64_t item) const {
    const bool is_point = item < problem.points.size;
    (void)boxes.template survey<Exec>(
        is_point ? problem.points : problem.queries,
        static_cast<int32_t>(is_point ? item : item - problem.points.size), is_point);
  }

  template <class Exec>
  NF_INLINE void find_bins(int64_t cloud) const {
    const Bins<T> found =
        Bins<T>::of(boxes, cloud, problem.metric, radius, problem.points.range_of(cloud).size());
    bins[cloud] = found.num_cells <= most_cells ? found : Bins<T>{};
    const Range queries = problem.queries.range_of(cloud);
    if (queries.size() == 0) return;
    if (found.num_cells < 0) Exec::atomic_max(&boxes.findings->too_many_cells, queries.end);
    Exec::atomic_max(&boxes.findings->most_cells, larger(found.num_cells, 0));
  }
};

template <class T, class Exec>
void plan_bins(Exec& exec, const BinPlan<T>& plan) {
  const int64_t num_clouds = plan.problem.points.num_clouds;
  find_lattices(exec, plan.boxes, num_clouds);
  survey_some(exec, plan.boxes, plan.problem.points);
  exec.for_each(
      "survey_positions", plan.num_positions(),
      [=] NF_HD(int64_t i) { plan.template survey<Exec>(i); }, 30);
  exec.for_each(
      "find_bins", num_clouds, [=] NF_HD(int64_t i) { plan.template find_bins<Exec>(i); }, 300);
}

/// As GridPlaces. The sites keep the caller's coordinates.
template <class T>
struct BinPlaces {
  Clouds<T> clouds;
  GridHash<T> hash;
  Wrapping<T, 3> boxes;
  const Bins<T>* bins;
  Site<T>* sites;
  Site<T>* shifts;  ///< As Wrapped has them, which T holds exactly. Null for queries.

  [[nodiscard]] NF_INLINE uint32_t bucket_of(int32_t index) const {
    const int64_t cloud = clouds.cloud_of(index);
    const Wrapped<T, 3> point(boxes.lattice(cloud), clouds, index);
    return point.usable ? hash.bucket_at(bins[cloud].bin_of(point.inside), cloud)
                        : hash.scramble(index);
  }

  NF_INLINE void put(int64_t position, int32_t index) const {
    const Wrapped<T, 3> point(boxes.lattice(clouds.cloud_of(index)), clouds, index);
    sites[position] = point.usable ? Site<T>{point.given[0], point.given[1], point.given[2], index}
                                   : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, index};
    if (shifts == nullptr) return;
    shifts[position] = {static_cast<T>(point.shift[0]), static_cast<T>(point.shift[1]),
                        static_cast<T>(point.shift[2]), 0};
  }
};

/// Where a query lies.
struct QueryPlace {
  int32_t cloud;  ///< Negative if it matches nothing.
  Bin bin;
  Shift3 shift;

  /// Then they have the same candidates.
  [[nodiscard]] NF_INLINE bool shares_bin(const QueryPlace& other) const {
    return cloud == other.cloud && bin[0] == other.bin[0] && bin[1] == other.bin[1] &&
           bin[2] == other.bin[2];
  }
};

/// The cell list as kernels see it. A bucket may hold the points of other bins too. Those are out
/// of range, since two bins in range with the same cell never share a bucket.
template <class T>
struct CellListView {
  Wrapping<T, 3> boxes;
  const Bins<T>* bins;
  GridHash<T> hash;
  const Site<T>* points;
  const Site<T>* shifts;
  const uint32_t* starts;
  const Site<T>* queries;
  const uint32_t* query_buckets;

  [[nodiscard]] NF_INLINE int32_t query_at(int64_t slot) const { return queries[slot].index; }

  [[nodiscard]] NF_INLINE QueryPlace place(const Clouds<T>& clouds, const Site<T>& query) const {
    const int64_t cloud = clouds.cloud_of(query.index);
    const Wrapped<T, 3> own(boxes.lattice(cloud), {query.x, query.y, query.z});
    if (!own.usable) return {.cloud = -1, .bin = {}, .shift = {}};
    return {static_cast<int32_t>(cloud), bins[cloud].bin_of(own.inside), own.shift};
  }

  /// For a query that lies in a bin.
  [[nodiscard]] NF_INLINE BinRound round(const SearchProblem<T>& problem, const Probe<T>& probe,
                                         int number) const {
    constexpr T kRounding = Lattice<T, 3>::kRounding;
    const Site<T>& query = probe.site;
    const int64_t cloud = problem.queries.cloud_of(query.index);
    const Bins<T>& own = bins[cloud];
    const Wrapped<T, 3> wrapped(boxes.lattice(cloud), {query.x, query.y, query.z});
    const Bin bin = own.bin_of(wrapped.inside);
    const T reach = reach_of<T, 3>(problem.metric, probe.cutoff.limit);
    const auto spans = boxes.spans(cloud, boxes.widened(cloud, problem.metric, reach));
    BinRound found{number, {{-1, -1, -1}, {1, 1, 1}}};
    for (int row = 0; row < 3; ++row) {
      if (own.counts[row] == 0) continue;
      const T at = Lattice<T, 3>::dot(wrapped.inside, own.axes[row]);
      const T span =
          (spans[row] * (1 + kRounding)) + (2 * (boxes.bounds[cloud].stray.value() + kRounding));
      const auto away = [&](T place) {
        return round_down(clamped(place * static_cast<T>(own.counts[row]), T{-0x1p30}, T{0x1p30})) -
               static_cast<int32_t>(bin[row]);
      };
      found.in_reach.low[row] = away(at - span);
      found.in_reach.high[row] = away(at + span);
    }
    return found;
  }

  [[nodiscard]] NF_INLINE Run run(const Bin& bin, int64_t cloud) const {
    const uint32_t bucket = hash.bucket_at(bin, cloud);
    return {.begin = starts[bucket], .end = starts[bucket + 1]};
  }

  [[nodiscard]] NF_INLINE Shift3 shift_at(uint32_t position) const {
    const Site<T> shift = shifts[position];
    return {static_cast<int32_t>(shift.x), static_cast<int32_t>(shift.y),
            static_cast<int32_t>(shift.z)};
  }

  /// Calls `keep(image)` for all pairs in range.
  template <class Keep>
  NF_INLINE void for_each_image(const ImageQuery<T, 3>& query, Keep keep) const {
    if (!query.can_match()) return;
    const Bins<T>& own = bins[query.cloud()];
    for (NearBins<T> near(own, own.bin_of(query.wrapped().inside)); near.has_more();
         near.advance()) {
      const Run places = run(near.bin(), query.cloud());
      for (uint32_t at = places.begin; at < places.end; ++at) {
        Image<T, 3> image{0, points[at].index, query.lattice().shift_to(near.cell())};
        if (is_finite(points[at].x) && query.probe().cloud().holds(image.index) &&
            query.measure(image, shift_at(at))) {
          keep(image);
        }
      }
    }
  }
};

/// Owns the memory behind a CellListView.
template <class T>
struct CellListIndex {
  /// Places after the points, so that a CPU can load whole vectors.
  static constexpr int64_t kSpare = 16;

  Boxes<T, 3> boxes;
  Scratch<Bins<T>> bins;
  Scratch<Site<T>> points, shifts, queries;
  Buckets point_buckets, query_buckets;
  CellListView<T> view{};

  /// `plan(exec, steps)` is like `plan_bins`, and `sort` like SortByKey.
  template <class Exec, class Plan, class Sorter>
  CellListIndex(Exec& exec, const SearchArgs& args, const SearchProblem<T>& problem, Plan plan,
                Sorter sort, int32_t most_cells = kMaxImageCells)
      : boxes(exec, args.box.value_or(BoxArgs{}), problem.points),
        bins(exec.template scratch<Bins<T>>(problem.points.num_clouds)),
        points(exec.template scratch<Site<T>>(problem.points.size + kSpare)),
        shifts(exec.template scratch<Site<T>>(problem.points.size + kSpare)),
        queries(problem.self ? points : exec.template scratch<Site<T>>(problem.queries.size)) {
    plan(exec, BinPlan<T>{problem, boxes.view(), bins.get(),
                          axis_reach(problem.metric, problem.radius), most_cells});
    const auto hash = GridHash<T>::of(problem);
    const auto places = [&](const Clouds<T>& clouds, Site<T>* sites, Site<T>* their_shifts) {
      return BinPlaces<T>{clouds, hash, boxes.view(), bins.get(), sites, their_shifts};
    };
    point_buckets = sort(exec, places(problem.points, points.get(), shifts.get()), true);
    query_buckets = problem.self
                        ? point_buckets
                        : sort(exec, places(problem.queries, queries.get(), nullptr), false);
    view = {.boxes = boxes.view(),
            .bins = bins.get(),
            .hash = hash,
            .points = points.get(),
            .shifts = shifts.get(),
            .starts = point_buckets.starts.get(),
            .queries = queries.get(),
            .query_buckets = query_buckets.sorted.get()};
  }
};

template <class T>
struct SurveyedRadii {
  static constexpr int64_t kSamples = 256;

  UpperBound<T> largest;
  std::array<T, kSamples> sample;
};

/// The radius to make the bins for. Gives nothing if the queries have radii of their own that
/// differ so much that the largest would make most of them slow, or if finding that out must not
/// wait.
template <class Exec, class T>
std::optional<T> radius_for_bins(Exec& exec, const RadiusSearchArgs& args,
                                 const SearchProblem<T>& problem) {
  using Radii = SurveyedRadii<T>;
  constexpr int64_t kSamples = Radii::kSamples;
  constexpr double kMostExcess = Exec::kIsCpu ? 24 : 12;  // in volume, over the mean
  if (problem.radii == nullptr) return problem.radius;
  const int64_t count = problem.queries.size;
  if (count == 0 || (!Exec::kIsCpu && args.options->capacity)) return {};
  const auto memory = exec.template scratch<Radii>(1);
  Radii* radii = memory.get();
  exec.zero(radii, sizeof(Radii));
  exec.for_each("survey_radii", larger(count, kSamples), [=] NF_HD(int64_t i) {
    if (i < kSamples) radii->sample[i] = problem.radii[i * count / kSamples];
    if (i < count) radii->largest.template include<Exec>(problem.radii[i]);
  });
  const Radii found = exec.read(radii);
  const T largest = found.largest.value();
  double volume = 0;
  for (const T radius : found.sample) {
    if (radius > 0) volume += std::pow(radius / largest, problem.points.dim);
  }
  return volume * kMostExcess >= kSamples ? std::optional(largest) : std::nullopt;
}

}  // namespace nearfield
