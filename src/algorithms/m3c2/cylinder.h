#pragma once

// The cylinder around a core point, and the sums over the points in it.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "algorithms/search/box.h"

namespace nearfield {

template <class T>
struct Cylinder {
  std::array<T, 3> centre, axis;
  T squared_radius, half_length;
  /// A box touches the cylinder only if the axis passes through it once it has grown by these.
  std::array<T, 3> growth;
  std::array<T, 3> per_unit;  ///< How far the axis goes for a unit of each coordinate.

  NF_INLINE Cylinder(const Site<T>& core, const T* normal, T radius, T reach)
      : centre{core.x, core.y, core.z}, squared_radius(radius * radius), half_length(reach) {
    constexpr T kRounding = 16 * std::numeric_limits<T>::epsilon();
    const T largest = distance_of(Metric::linf, normal[0], normal[1], normal[2]);
    for (int i = 0; i < 3; ++i) axis[i] = normal[i] / largest;
    const T length = std::sqrt(distance_of(Metric::l2, axis[0], axis[1], axis[2]));
    for (int i = 0; i < 3; ++i) {
      axis[i] /= length;
      const T across = std::sqrt(larger(1 - (axis[i] * axis[i]), T{0}) + kRounding);
      growth[i] = (radius * across) + (2 * kRounding * (radius + reach));
      per_unit[i] = (axis[i] < 0 ? -1 : 1) / larger(absolute(axis[i]), kRounding);
    }
  }

  [[nodiscard]] NF_INLINE bool exists() const { return is_finite(centre[0]) && is_finite(axis[0]); }

  [[nodiscard]] NF_INLINE bool may_touch(const Box<T>& box) const {
    T enters = -half_length;
    T leaves = half_length;
    for (int i = 0; i < 3; ++i) {
      const T low = ((box.low[i] - centre[i]) - growth[i]) * per_unit[i];
      const T high = ((box.high[i] - centre[i]) + growth[i]) * per_unit[i];
      enters = larger(per_unit[i] < 0 ? high : low, enters);
      leaves = smaller(per_unit[i] < 0 ? low : high, leaves);
    }
    return enters <= leaves;
  }

  /// Sets the height of a point along the axis, and its squared distance from the axis. `V` is T,
  /// or a vector of them.
  template <class V>
  NF_INLINE void locate(const V& x, const V& y, const V& z, V& height, V& aside) const {
    const V dx = x - centre[0];
    const V dy = y - centre[1];
    const V dz = z - centre[2];
    height = ((dx * axis[0]) + (dy * axis[1])) + (dz * axis[2]);
    const V ax = dx - (height * axis[0]);
    const V ay = dy - (height * axis[1]);
    const V az = dz - (height * axis[2]);
    aside = ((ax * ax) + (ay * ay)) + (az * az);
  }
};

/// Of the heights, counted from that of the first point, so that a thin layer far along the axis
/// keeps its spread.
template <class T>
struct HeightSums {
  int32_t count = 0;
  T origin = 0, sum = 0, squares = 0;

  [[nodiscard]] NF_INLINE T mean() const {
    return count > 0 ? origin + (sum / static_cast<T>(count)) : kNaN<T>;
  }

  [[nodiscard]] NF_INLINE T spread() const {
    const auto size = static_cast<T>(count);
    return count > 1 ? std::sqrt(larger(squares - (sum * sum / size), T{0}) / (size - 1)) : kNaN<T>;
  }
};

}  // namespace nearfield
