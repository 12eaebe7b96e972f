#pragma once

// Eigenvalues and eigenvectors of symmetric 3 x 3 matrices, by Jacobi's method. Unlike the roots of
// the cubic, it loses nothing where eigenvalues coincide, as they do on every line and disc. A
// fixed number of sweeps has no branch, so a few matrices side by side fill a vector.

#include <array>
#include <cmath>
#include <limits>

#include "algorithms/portable.h"

namespace nearfield {

template <class T, int kCount>
struct Eigensystems {
  using Lanes = std::array<T, kCount>;

  /// Going in, the diagonal of matrices whose entries are at most about 1. Coming out, their
  /// eigenvalues, largest first.
  std::array<Lanes, 3> values;
  /// Entry r is the one that is in neither row r nor column r.
  std::array<Lanes, 3> off_diagonal;
  /// [eigenvalue][axis]
  std::array<std::array<Lanes, 3>, 3> vectors;

  NF_INLINE void solve() {
    // Each sweep more than squares what is left off the diagonal.
    constexpr int kSweeps = sizeof(T) == 4 ? 4 : 5;
    for (int row = 0; row < 3; ++row) {
      for (int axis = 0; axis < 3; ++axis) {
        for (int i = 0; i < kCount; ++i) vectors[row][axis][i] = row == axis ? T{1} : T{0};
      }
    }
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      rotate<0, 1>();
      rotate<0, 2>();
      rotate<1, 2>();
    }
    order<0, 1>();
    order<1, 2>();
    order<0, 1>();
  }

 private:
  /// Zero for what no longer matters, before it sinks into the slow subnormal numbers.
  NF_INLINE static T trimmed(T entry) {
    constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
    return absolute(entry) < kEpsilon * kEpsilon ? T{0} : entry;
  }

  /// Makes entry (p, q) zero, by the smaller of the two rotations that do.
  template <int kP, int kQ>
  NF_INLINE void rotate() {
    constexpr int kOther = 3 - kP - kQ;
    constexpr T kTiny = std::numeric_limits<T>::min();
    for (int i = 0; i < kCount; ++i) {
      const T entry = trimmed(off_diagonal[kOther][i]);
      const T gap = (values[kQ][i] - values[kP][i]) / 2;
      const T length = absolute(gap) + std::sqrt((gap * gap) + (entry * entry));
      const T tangent = (gap < 0 ? -entry : entry) / larger(length, kTiny);
      const T cosine = 1 / std::sqrt(1 + (tangent * tangent));
      const T sine = tangent * cosine;
      const auto turn = [cosine, sine](T& p, T& q) {
        const T old = p;
        p = (cosine * old) - (sine * q);
        q = (sine * old) + (cosine * q);
      };
      values[kP][i] -= tangent * entry;
      values[kQ][i] += tangent * entry;
      off_diagonal[kOther][i] = 0;
      turn(off_diagonal[kQ][i], off_diagonal[kP][i]);
      off_diagonal[kP][i] = trimmed(off_diagonal[kP][i]);
      off_diagonal[kQ][i] = trimmed(off_diagonal[kQ][i]);
      turn(vectors[kP][0][i], vectors[kQ][0][i]);
      turn(vectors[kP][1][i], vectors[kQ][1][i]);
      turn(vectors[kP][2][i], vectors[kQ][2][i]);
    }
  }

  template <int kP, int kQ>
  NF_INLINE void order() {
    for (int i = 0; i < kCount; ++i) {
      const bool rises = values[kP][i] < values[kQ][i];
      const auto exchange = [rises](T& p, T& q) {
        const T old_p = p;
        const T old_q = q;
        p = rises ? old_q : old_p;
        q = rises ? old_p : old_q;
      };
      exchange(values[kP][i], values[kQ][i]);
      exchange(vectors[kP][0][i], vectors[kQ][0][i]);
      exchange(vectors[kP][1][i], vectors[kQ][1][i]);
      exchange(vectors[kP][2][i], vectors[kQ][2][i]);
    }
  }
};

}  // namespace nearfield
