#pragma once

// What the gradients of positions and importances need to know about a pair.

#include <array>

#include "algorithms/conv/mapping.h"

namespace nearfield {

/// `value` is features[j] * G * out_gradient[i]. The others are its derivatives along the axes of
/// the filter, per cell. They mean nothing under nearest_neighbor.
template <class T>
struct alignas(16) PairResponse {
  T x, y, z, value;

  NF_INLINE PairResponse& operator+=(const PairResponse& other) {
    *this = {x + other.x, y + other.y, z + other.z, value + other.value};
    return *this;
  }
};

/// The derivatives of the two weights of `Stencil::of(position, size)`.
template <class T>
NF_INLINE Stencil<T> stencil_slopes(T position, int size) {
  const bool before = position < 0;
  const bool beyond = position > static_cast<T>(size - 1);
  // Not the integers 0 and -1: DPC++ 2025.3 converts that choice to 0 or +1.
  const T lower = beyond && size > 1 ? T{0} : T{-1};
  const T upper = beyond ? -1 : 1;
  return {0, before ? 1 : lower, before || size == 1 ? 0 : upper};
}

/// From the values at the eight cells of `for_each_corner`, in its order.
template <class T>
NF_INLINE PairResponse<T> interpolate_response(const Vec3<T>& position, const Vec3<int>& size,
                                               const std::array<T, 8>& corners) {
  const auto blend = [&](const Stencil<T>& x, const Stencil<T>& y, const Stencil<T>& z) {
    const auto line = [&](int at) { return (x.lower * corners[at]) + (x.upper * corners[at + 1]); };
    return (z.lower * ((y.lower * line(0)) + (y.upper * line(2)))) +
           (z.upper * ((y.lower * line(4)) + (y.upper * line(6))));
  };
  const auto x = Stencil<T>::of(position.x, size.x);
  const auto y = Stencil<T>::of(position.y, size.y);
  const auto z = Stencil<T>::of(position.z, size.z);
  return {blend(stencil_slopes(position.x, size.x), y, z),
          blend(x, stencil_slopes(position.y, size.y), z),
          blend(x, y, stencil_slopes(position.z, size.z)), blend(x, y, z)};
}

}  // namespace nearfield
