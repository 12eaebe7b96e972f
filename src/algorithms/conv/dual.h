#pragma once

// Numbers that carry their derivatives in x, y and z. Running the mappings and the window on them
// gives their Jacobians, so that no formula is written twice.

#include <cmath>
#include <numbers>

#include "algorithms/conv/mapping.h"

namespace nearfield {

template <class T>
struct Dual {
  T value;
  Vec3<T> slope{};

  // NOLINTNEXTLINE(*-explicit-constructor): constants mix with it as they do with T
  NF_INLINE constexpr Dual(T constant) : value(constant) {}
  NF_INLINE constexpr Dual(T at, Vec3<T> gradient) : value(at), slope(gradient) {}

  /// f(*this), from the value and the derivative of f.
  [[nodiscard]] NF_INLINE Dual through(T result, T derivative) const {
    return {result, {derivative * slope.x, derivative * slope.y, derivative * slope.z}};
  }

  /// f(a, b), from the value and the two derivatives of f.
  NF_INLINE static Dual of(T result, const Dual& a, T by_a, const Dual& b, T by_b) {
    return {result,
            {(by_a * a.slope.x) + (by_b * b.slope.x), (by_a * a.slope.y) + (by_b * b.slope.y),
             (by_a * a.slope.z) + (by_b * b.slope.z)}};
  }

  NF_INLINE friend Dual operator+(Dual a, Dual b) { return of(a.value + b.value, a, 1, b, 1); }
  NF_INLINE friend Dual operator-(Dual a, Dual b) { return of(a.value - b.value, a, 1, b, -1); }

  NF_INLINE friend Dual operator*(Dual a, Dual b) {
    return of(a.value * b.value, a, b.value, b, a.value);
  }

  NF_INLINE friend Dual operator/(Dual a, Dual b) {
    const T quotient = a.value / b.value;
    return of(quotient, a, 1 / b.value, b, -quotient / b.value);
  }

  NF_INLINE friend bool operator<(Dual a, Dual b) { return a.value < b.value; }
  NF_INLINE friend bool operator>(Dual a, Dual b) { return a.value > b.value; }
  NF_INLINE friend bool operator<=(Dual a, Dual b) { return a.value <= b.value; }

  NF_INLINE friend Dual absolute(Dual a) {
    return a.through(absolute(a.value), a.value < 0 ? -1 : 1);
  }

  NF_INLINE friend Dual copysign(Dual size, Dual sign) {
    const T result = std::copysign(size.value, sign.value);
    return size.through(result, result == size.value ? 1 : -1);
  }
};

/// A root or quotient of zero has no finite slope, but the mappings discard those.
struct DualSteps : ExactSteps {
  template <class T>
  NF_INLINE static Dual<T> root(Dual<T> a) {
    const T result = std::sqrt(a.value);
    return a.through(result, 1 / (2 * result));
  }
};

template <class Steps, class T>
NF_INLINE Dual<T> eighths_of_turn(Dual<T> slope) {
  constexpr T kEighthsPerRadian = 4 * std::numbers::inv_pi_v<T>;
  return slope.through(eighths_of_turn<ExactSteps>(slope.value),
                       kEighthsPerRadian / (1 + (slope.value * slope.value)));
}

}  // namespace nearfield
