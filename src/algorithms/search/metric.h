#pragma once

// Distances as the contract fixes them. Within the search, "distance" means the value that is
// compared: for L2, the squared one. Every step here is monotonic in the size of each difference,
// so the same steps applied to the gaps to a box give a bound that rounding cannot break.

#include <cmath>
#include <limits>

#include "algorithms/portable.h"
#include "nearfield/search.h"

namespace nearfield {

template <class T>
NF_INLINE T distance_term(Metric metric, T difference) {
  return metric == Metric::l2 ? difference * difference : absolute(difference);
}

/// Takes the next axis into a distance.
template <class T>
NF_INLINE T extend_distance(Metric metric, T distance, T difference) {
  const T term = distance_term(metric, difference);
  return metric == Metric::linf ? larger(distance, term) : add_in_order(distance, term);
}

template <class T>
NF_INLINE T distance_of(Metric metric, T dx, T dy, T dz) {
  return extend_distance(metric, extend_distance(metric, distance_term(metric, dx), dy), dz);
}

/// The largest distance within a radius. Negative, which nothing is within, for a bad radius.
template <class T>
NF_INLINE T distance_limit(Metric metric, T radius) {
  return radius >= 0 ? distance_term(metric, radius) : -1;
}

/// More than any two points within the radius differ on one axis, by at least 2^-17 of it.
template <class T>
NF_INLINE T axis_reach(Metric metric, T radius) {
  constexpr T kTiny = std::numeric_limits<T>::min();
  if (!is_finite(distance_limit(metric, radius))) return kInfinity<T>;
  // Below this, a square loses its precision or vanishes.
  const T floor = metric == Metric::l2 ? std::sqrt(kTiny) : kTiny;
  // A round margin would leave the cells of round coordinates with the same low bits.
  return larger(radius, floor) * static_cast<T>(1.0000247213595500);
}

}  // namespace nearfield
