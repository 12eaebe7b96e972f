#pragma once

#include <cmath>

#include "algorithms/portable.h"

namespace nearfield {

/// A rotation in the plane. It has its own sine, because libraries round theirs differently.
template <class T>
struct Turn {
  T cos, sin;

  /// Good to the last bit or two for angles up to a million. Exact for 0.
  NF_INLINE static Turn by(T angle) {
    constexpr T kQuarter = 1.5707963267948966;
    constexpr T kQuarterRest = sizeof(T) == 4 ? -4.3711390001862428e-8 : 6.123233995736766e-17;
    const T quarters = std::floor((angle / kQuarter) + T{0.5});
    const T reduced = std::fma(-quarters, kQuarterRest, std::fma(-quarters, kQuarter, angle));
    const T rest = clamped<T>(reduced, -1, 1);

    // Taylor's series, with the common factors taken out.
    const T square = rest * rest;
    T even = 1;
    T odd = 1;
    for (int power = sizeof(T) == 4 ? 10 : 18; power > 0; power -= 2) {
      even = 1 - (square * (T{1} / static_cast<T>((power - 1) * power)) * even);
      odd = 1 - (square * (T{1} / static_cast<T>(power * (power + 1))) * odd);
    }
    odd *= rest;
    const T quadrant = quarters - (4 * std::floor(quarters / 4));
    const Turn half = quadrant == 1 || quadrant == 3 ? Turn{-odd, even} : Turn{even, odd};
    return quadrant >= 2 ? Turn{-half.cos, -half.sin} : half;
  }

  /// The coordinates of a vector on the turned axes.
  [[nodiscard]] NF_INLINE T along(T x, T y) const { return (x * cos) + (y * sin); }
  [[nodiscard]] NF_INLINE T across(T x, T y) const { return (y * cos) - (x * sin); }
};

}  // namespace nearfield
