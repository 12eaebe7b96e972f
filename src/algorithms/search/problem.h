#pragma once

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/search/clouds.h"
#include "algorithms/search/metric.h"

namespace nearfield {

/// The pairs that a row keeps: those before (limit, last_tie) in the order of distance and then
/// index, with an index below `end`. Caps tighten it; see cutoff.h.
template <class T>
struct Cutoff {
  T limit;
  int32_t last_tie;
  int32_t end;

  [[nodiscard]] NF_INLINE bool admits(T distance, int32_t index) const {
    return (index <= last_tie ? distance <= limit : distance < limit) && index < end;
  }

  /// Leaves only the pairs up to this one, in the order of distance or of index.
  NF_INLINE void stop_at(Sort order, T distance, int32_t index) {
    if (order == Sort::index) {
      end = index + 1;
    } else {
      limit = distance;
      last_tie = index;
    }
  }
};

/// One query, with all that decides whether a point belongs in its row.
template <class T>
struct Probe {
  Site<T> site;
  Cutoff<T> cutoff;
  int32_t begin;     ///< Its cloud is the points [begin, cutoff.end).
  int32_t lowest;    ///< The first index that it keeps.
  int32_t excluded;  ///< An index, or -1.

  /// Of no query. It keeps nothing.
  NF_INLINE static Probe idle() {
    return {.site = {0, 0, 0, -1}, .cutoff = {-1, 0, 0}, .begin = 0, .lowest = 0, .excluded = -1};
  }

  /// Before any cut.
  [[nodiscard]] NF_INLINE Range cloud() const { return {.begin = begin, .end = cutoff.end}; }

  /// All but `SearchProblem::exclude_coincident`.
  [[nodiscard]] NF_INLINE bool keeps(T distance, int32_t index) const {
    return cutoff.admits(distance, index) && index >= lowest && index != excluded;
  }
};

/// A search as kernels see it.
template <class T>
struct SearchProblem {
  Clouds<T> points;
  Clouds<T> queries;
  const T* radii;  ///< Null if all queries have `radius`.
  T radius;
  Metric metric;
  bool self;  ///< The queries are the points.
  bool exclude_self;
  bool exclude_coincident;
  bool half;
  bool strict;

  static SearchProblem of(const SearchArgs& args) {
    return {.points = Clouds<T>::of(args.points),
            .queries = Clouds<T>::of(args.queries ? *args.queries : args.points),
            .radii = data_or_null<T>(args.radii),
            .radius = static_cast<T>(args.radius),
            .metric = args.metric,
            .self = !args.queries,
            .exclude_self = args.exclude_self,
            .exclude_coincident = args.exclude_coincident,
            .half = args.half,
            .strict = args.strict};
  }

  /// Whether a Site holds only some of the coordinates.
  [[nodiscard]] bool is_wide() const { return points.dim > 3; }

  /// Whether the distance alone decides about a pair, as long as no row is cut.
  [[nodiscard]] bool is_plain() const {
    return points.num_clouds == 1 && !exclude_self && !exclude_coincident && !half && !strict;
  }

  [[nodiscard]] NF_INLINE Probe<T> probe(const Site<T>& query) const {
    const Range cloud = points.range_of(queries.cloud_of(query.index));
    T limit = distance_limit(metric, radii != nullptr ? radii[query.index] : radius);
    if (strict) limit = limit > 0 ? from_bits<T>(bits_of(limit) - 1) : -1;
    return {.site = query,
            .cutoff = {.limit = limit,
                       .last_tie = kLargest<int32_t>,
                       .end = static_cast<int32_t>(cloud.end)},
            .begin = static_cast<int32_t>(cloud.begin),
            .lowest = half ? query.index : static_cast<int32_t>(cloud.begin),
            .excluded = exclude_self ? query.index : -1};
  }

  /// Whether the probe keeps the point. If so, sets their distance.
  [[nodiscard]] NF_INLINE bool matches(const Probe<T>& probe, const Site<T>& point,
                                       T& distance) const {
    const T dx = point.x - probe.site.x;
    const T dy = point.y - probe.site.y;
    const T dz = point.z - probe.site.z;
    distance = distance_of(metric, dx, dy, dz);
    if (!(distance <= probe.cutoff.limit)) return false;
    bool coincident = dx == 0 && dy == 0 && dz == 0;
    for (int64_t axis = 3; axis < points.dim; ++axis) {
      const T difference = points.row(point.index)[axis] - queries.row(probe.site.index)[axis];
      distance = extend_distance(metric, distance, difference);
      if (distance > probe.cutoff.limit) return false;
      coincident = coincident && difference == 0;
    }
    return probe.keeps(distance, point.index) && !(exclude_coincident && coincident);
  }

  /// Whether the probe keeps a point at a known distance.
  [[nodiscard]] NF_INLINE bool keeps(const Probe<T>& probe, T distance, int32_t index) const {
    if (!probe.keeps(distance, index)) return false;
    if (!exclude_coincident || distance != 0) return true;
    // A square may vanish.
    for (int64_t axis = 0; axis < points.dim; ++axis) {
      if (points.row(index)[axis] != queries.row(probe.site.index)[axis]) return true;
    }
    return false;
  }

  /// The distance of a pair that is known to match.
  [[nodiscard]] NF_INLINE T distance(int64_t query, int64_t point) const {
    const T* p = points.row(point);
    const T* q = queries.row(query);
    T total = distance_term(metric, p[0] - q[0]);
    for (int64_t axis = 1; axis < points.dim; ++axis) {
      total = extend_distance(metric, total, p[axis] - q[axis]);
    }
    return total;
  }
};

/// The result of a radius search, with the rows laid out and ready to be filled.
template <class T>
struct Rows {
  const int64_t* counts;  ///< The pairs in range, which is more than a cut row holds.
  const int64_t* splits;
  IndexArray indices;
  T* distances;           ///< May be null.
  int32_t* shifts;        ///< Null without a box.
  int64_t max_neighbors;  ///< The largest int64 if there is no cap.
  Sort sort;
  bool may_cut;        ///< There is a cap or a capacity.
  bool take_root;      ///< Of the distances, once they are in order.
  bool local_indices;  ///< Count from the start of the query's cloud.

  [[nodiscard]] NF_INLINE Range slots(int64_t query) const {
    return {.begin = splits[query], .end = splits[query + 1]};
  }

  [[nodiscard]] NF_INLINE int32_t index_base(const Probe<T>& probe) const {
    return local_indices ? probe.begin : 0;
  }

  /// How many of the nearest pairs decide a row with `size` slots for `found` pairs. In index
  /// order, a row that the capacity cuts is the start of the row that the cap leaves.
  [[nodiscard]] NF_INLINE int64_t nearest(int64_t found, int64_t size) const {
    return sort == Sort::index ? smaller(found, max_neighbors) : size;
  }
};

}  // namespace nearfield
