#pragma once

// A periodic box, and what a search needs to know about it. Axes past the points' own are open and
// zero, which changes no sum.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "algorithms/portable.h"
#include "core/search_args.h"

namespace nearfield {

/// The cell vectors as the caller gave them.
template <class T>
struct BoxVectors {
  const T* data;
  int64_t dim;
  int64_t count;
  bool diagonal;

  static BoxVectors of(const TensorView& box) {
    return {.data = box.data<T>(),
            .dim = box.shape(-1),
            .count = box.ndim() == 3 ? box.shape(0) : 1,
            .diagonal = box.ndim() == 1};
  }

  [[nodiscard]] NF_INLINE T get(int64_t cloud, int64_t row, int64_t axis) const {
    if (diagonal) return row == axis ? data[axis] : 0;
    return data[(((smaller(cloud, count - 1) * dim) + row) * dim) + axis];
  }
};

/// One coordinate of shift @ box, rounded step by step. `entry(row)` gives that column of the box.
template <class T, class Entry>
NF_INLINE T shift_offset(const int32_t* shift, int64_t dim, Entry entry) {
  T sum = static_cast<T>(shift[0]) * entry(0);
  for (int row = 1; row < dim; ++row) sum += static_cast<T>(shift[row]) * entry(row);
  return sum;
}

template <class T, int kDim>
struct Lattice {
  using Vector = std::array<T, kDim>;
  using Shift = std::array<int32_t, kDim>;

  /// More than the relative error of any sum here.
  static constexpr T kRounding = ((2 * kDim) + 4) * std::numeric_limits<T>::epsilon();
  /// Up to here, differences of cell numbers are exact in T and fit 32 bits.
  static constexpr int32_t kMaxCell = sizeof(T) == 4 ? 1 << 20 : 1 << 29;

  std::array<Vector, kDim> vectors;
  std::array<Vector, kDim> duals;  ///< Give a position in cells. Zero on open axes.
  Vector cells_per_unit;           ///< The duals' lengths.
  Vector lengths;                  ///< The vectors' sums of magnitudes.
  T error;                         ///< Of a position in cells, for each cell that it is shifted by.
  bool usable;                     ///< Finite, and not singular along its periodic axes.

  NF_HD static Lattice of(const BoxVectors<T>& box, int64_t cloud, uint32_t periodic_axes) {
    Lattice lattice{};
    lattice.usable = true;
    for (int row = 0; row < box.dim; ++row) {
      for (int axis = 0; axis < box.dim; ++axis) {
        lattice.vectors[row][axis] = box.get(cloud, row, axis);
        lattice.lengths[row] += absolute(lattice.vectors[row][axis]);
      }
      lattice.usable = lattice.usable && is_finite(lattice.lengths[row]);
    }
    for (int row = 0; row < box.dim; ++row) {
      if (((periodic_axes >> row) & 1U) != 0) lattice.find_dual(row, periodic_axes);
    }
    return lattice;
  }

  NF_INLINE static T dot(const Vector& a, const Vector& b) {
    T sum = 0;
    for (int axis = 0; axis < kDim; ++axis) sum += a[axis] * b[axis];
    return sum;
  }

  [[nodiscard]] NF_INLINE Vector offset(const Shift& shift) const {
    Vector sum;
    for (int axis = 0; axis < kDim; ++axis) {
      sum[axis] = shift_offset<T>(shift.data(), kDim, [&](int row) { return vectors[row][axis]; });
    }
    return sum;
  }

  /// What the rounding errors of `offset` are relative to.
  [[nodiscard]] NF_INLINE T magnitude(const Shift& shift) const {
    T sum = 0;
    for (int row = 0; row < kDim; ++row) sum += absolute(static_cast<T>(shift[row])) * lengths[row];
    return sum;
  }

  /// Whether some shift changes this coordinate.
  [[nodiscard]] NF_INLINE bool moves(int axis) const {
    bool moved = false;
    for (int row = 0; row < kDim; ++row) {
      moved = moved || (cells_per_unit[row] != 0 && vectors[row][axis] != 0);
    }
    return moved;
  }

  /// Returns whether the position is within `kMaxCell` cells of the origin.
  NF_INLINE bool find_cell(const Vector& position, Shift& cell) const {
    for (int row = 0; row < kDim; ++row) {
      const T cells = std::floor(dot(position, duals[row]));
      if (!(absolute(cells) <= kMaxCell)) return false;
      cell[row] = static_cast<int32_t>(cells);
    }
    return true;
  }

 private:
  /// Gram-Schmidt, with the vector of `own` taken last. What is left of it points along its dual.
  NF_OUTLINE void find_dual(int own, uint32_t periodic_axes) {
    std::array<Vector, kDim> basis{};
    int count = 0;
    T height = 0;
    for (int step = 1; step <= kDim; ++step) {
      const int row = (own + step) % kDim;
      if (((periodic_axes >> row) & 1U) == 0) continue;
      Vector& rest = basis[count];
      for (int axis = 0; axis < kDim; ++axis) rest[axis] = vectors[row][axis] / lengths[row];
      // A second round removes what rounding has left of the first.
      for (int i = 0; i < 2 * count; ++i) {
        const Vector& earlier = basis[i % count];
        const T share = dot(rest, earlier);
        for (int axis = 0; axis < kDim; ++axis) rest[axis] -= share * earlier[axis];
      }
      height = std::sqrt(dot(rest, rest));
      for (T& value : rest) value /= height;
      ++count;
    }
    cells_per_unit[own] = 1 / (height * lengths[own]);
    for (int axis = 0; axis < kDim; ++axis) {
      duals[own][axis] = basis[count - 1][axis] * cells_per_unit[own];
    }

    T worst = 0;
    for (int row = 0; row < kDim; ++row) {
      if (((periodic_axes >> row) & 1U) == 0) continue;
      worst += absolute(dot(vectors[row], duals[own]) - (row == own ? 1 : 0));
      for (int axis = 0; axis < kDim; ++axis) {
        worst += kRounding * absolute(vectors[row][axis] * duals[own][axis]);
      }
    }
    usable = usable && worst <= static_cast<T>(0.0625);
    error = larger(worst, error);
  }
};

}  // namespace nearfield
