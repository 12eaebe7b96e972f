#pragma once

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/search/clouds.h"
#include "algorithms/search/metric.h"

namespace nearfield {

/// A point's claim to be picked next.
template <class T>
struct Claim {
  /// Of a point that is picked already or is not finite.
  static constexpr T kSpent = -1;

  T distance = kSpent;  ///< Squared, to the nearest pick so far.
  int32_t index = kLargest<int32_t>;

  /// Without a branch, which would cost a GPU a fifth of the time on a large cloud.
  [[nodiscard]] NF_INLINE bool beats(const Claim& other) const {
    const auto is = [](bool condition) { return static_cast<int>(condition); };
    return (is(distance > other.distance) |
            (is(distance == other.distance) & is(index < other.index))) != 0;
  }

  NF_INLINE void include(const Claim& other) {
    if (other.beats(*this)) *this = other;
  }

  /// Before the first pick.
  NF_INLINE static T first_distance(const Site<T>& site) {
    return is_finite(site.x) ? kInfinity<T> : kSpent;
  }
};

/// Farthest point sampling as kernels see it.
template <class T>
struct SampleProblem {
  Clouds<T> points;
  int64_t num_jobs;  ///< Unchecked splits get two more clouds than there are rows.
  int64_t row_size;
  int64_t start;
  const int64_t* per_cloud;  ///< Null if all clouds have the same m and start.
  IndexArray out;
  bool local_indices;

  static SampleProblem of(const SampleArgs& args, const TensorView& out) {
    return {.points = Clouds<T>::of(args.points),
            .num_jobs = out.size() / args.m,
            .row_size = args.m,
            .start = args.start,
            .per_cloud = data_or_null<int64_t>(args.per_cloud),
            .out = IndexArray::of(out),
            .local_indices = args.local_indices};
  }

  /// One cloud's share.
  struct Job {
    Range cloud;
    int32_t m;
    int32_t start;  ///< The first pick, or -1 where that is the first finite point.
    int32_t index_base;
    int64_t first_slot;
  };

  [[nodiscard]] NF_INLINE Job job(int64_t number) const {
    const Range cloud = points.range_of(number);
    const int64_t m = per_cloud != nullptr ? per_cloud[2 * number] : row_size;
    const int64_t offset = per_cloud != nullptr ? per_cloud[(2 * number) + 1] : start;
    const auto first = static_cast<int32_t>(cloud.begin + smaller(offset, cloud.size()));
    return {.cloud = cloud,
            .m = static_cast<int32_t>(smaller(m, cloud.size())),
            .start = first < cloud.end && is_finite(points.site(first).x) ? first : -1,
            .index_base = local_indices ? static_cast<int32_t>(cloud.begin) : 0,
            .first_slot = number * row_size};
  }

  NF_INLINE void write(const Job& job, int32_t at, int32_t index) const {
    out.set(job.first_slot + at, index - job.index_base);
  }

  /// Pads every `step`-th slot of the row, from `at` on.
  NF_INLINE void pad(const Job& job, int64_t at, int step = 1) const {
    for (; at < row_size; at += step) out.set(job.first_slot + at, -1);
  }

  /// NaN if either is not finite.
  [[nodiscard]] NF_INLINE T distance(const Site<T>& a, const Site<T>& b) const {
    T total = distance_of(Metric::l2, a.x - b.x, a.y - b.y, a.z - b.z);
    for (int64_t axis = 3; axis < points.dim; ++axis) {
      total =
          extend_distance(Metric::l2, total, points.row(a.index)[axis] - points.row(b.index)[axis]);
    }
    return total;
  }
};

}  // namespace nearfield
