#pragma once

#include <array>
#include <cstdint>

#include "algorithms/search/problem.h"

namespace nearfield {

/// Bounds some finite sites and their indices.
template <class T>
struct Box {
  std::array<T, 3> low{kInfinity<T>, kInfinity<T>, kInfinity<T>};
  std::array<T, 3> high{-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
  int32_t first = kLargest<int32_t>;  ///< The lowest index, which decides among equal distances.

  NF_INLINE static Box of(const Site<T>& site) {
    if (!is_finite(site.x)) return {};
    return {.low = {site.x, site.y, site.z}, .high = {site.x, site.y, site.z}, .first = site.index};
  }

  /// Only for distances: it has no index.
  NF_INLINE static Box at(const Site<T>& site) {
    return {.low = {site.x, site.y, site.z}, .high = {site.x, site.y, site.z}};
  }

  NF_INLINE void include(const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = smaller(other.low[axis], low[axis]);
      high[axis] = larger(other.high[axis], high[axis]);
    }
    first = smaller(other.first, first);
  }

  /// At most the distance between any two points, one inside each.
  [[nodiscard]] NF_INLINE T distance(Metric metric, const Box& other) const {
    const auto gap = [&](int axis) {
      return larger(larger(low[axis] - other.high[axis], other.low[axis] - high[axis]), T{0});
    };
    return distance_of(metric, gap(0), gap(1), gap(2));
  }

  /// At most the distance to any point inside.
  [[nodiscard]] NF_INLINE T distance(Metric metric, const Site<T>& site) const {
    return distance(metric, at(site));
  }

  [[nodiscard]] NF_INLINE bool holds_only(const Site<T>& site) const {
    return low[0] == site.x && low[1] == site.y && low[2] == site.z && high[0] == site.x &&
           high[1] == site.y && high[2] == site.z;
  }

  /// Whether the probe might keep a point inside, given the box's `distance` from it.
  [[nodiscard]] NF_INLINE bool matters(const SearchProblem<T>& problem, const Probe<T>& probe,
                                       T distance) const {
    return probe.cutoff.admits(distance, first) &&
           !(problem.exclude_coincident && holds_only(probe.site));
  }
};

/// Boxes with an array for each field, so that a vector or a warp can test them at once.
template <class T>
struct BoxBlock {
  static constexpr int kSize = 16;

  std::array<std::array<T, kSize>, 3> low, high;
  std::array<int32_t, kSize> first;

  [[nodiscard]] NF_INLINE Box<T> get(int at) const {
    return {.low = {low[0][at], low[1][at], low[2][at]},
            .high = {high[0][at], high[1][at], high[2][at]},
            .first = first[at]};
  }

  NF_INLINE void set(int at, const Box<T>& box) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis][at] = box.low[axis];
      high[axis][at] = box.high[axis];
    }
    first[at] = box.first;
  }
};

}  // namespace nearfield
