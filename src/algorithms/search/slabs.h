#pragma once

// A ball query by sets of bits. Each axis is cut into slabs that repeat, and each slab has a bit
// for every point within reach of it. The AND of a query's three sets leaves few points to test,
// and they come in the order of their indices.

#include <array>
#include <cstdint>

#include "algorithms/search/problem.h"

namespace nearfield {

/// For up to three coordinates and one radius.
template <class T>
class Slabs {
 public:
  static constexpr int kCount = 64;
  /// How many slabs a pair may lie apart.
  static constexpr int kReach = 3;

  /// Whether a sieve beats a scan that has to go through whole clouds.
  static bool suit(const SearchProblem<T>& problem) {
    const int64_t clouds = problem.points.num_clouds;
    return problem.points.dim <= 3 && problem.radii == nullptr &&
           problem.points.size >= 1024 * clouds && problem.queries.size >= 128 * clouds;
  }

  // The margin covers the rounding in `at`.
  explicit Slabs(const SearchProblem<T>& problem)
      : scale_((kReach - (T{1} / 32)) / axis_reach(problem.metric, problem.radius)) {}

  /// Where a cloud's slabs are counted from: on each axis, the median of three of its points.
  NF_INLINE static Site<T> origin_of(const Clouds<T>& points, Range cloud) {
    if (cloud.size() <= 0) return {};
    const auto at = [&](int64_t sixths) {
      const Site<T> site =
          points.site(static_cast<int32_t>(cloud.begin + (cloud.size() * sixths / 6)));
      return is_finite(site.x) ? site : Site<T>{};
    };
    const std::array sites{at(1), at(3), at(5)};
    const auto median = [&](T Site<T>::* axis) {
      const T first = sites[0].*axis;
      const T second = sites[1].*axis;
      return clamped(sites[2].*axis, smaller(first, second), larger(first, second));
    };
    return {median(&Site<T>::x), median(&Site<T>::y), median(&Site<T>::z), 0};
  }

  /// Far places share the last slab, which brings no two of them farther apart.
  [[nodiscard]] NF_INLINE std::array<int, 3> at(const Site<T>& site, const Site<T>& origin) const {
    constexpr T kFar = 1 << 14;
    const auto slab = [this](T offset) {
      return static_cast<int>(clamped((offset * scale_) + kFar, T{0}, 2 * kFar)) % kCount;
    };
    return {slab(site.x - origin.x), slab(site.y - origin.y), slab(site.z - origin.z)};
  }

 private:
  T scale_;
};

}  // namespace nearfield
