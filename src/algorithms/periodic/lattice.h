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

/// A search counts in cells of its own choice, which tile space with the same translations as the
/// caller's. A *shift* counts the caller's vectors, and a *cell* the search's.
template <class T, int kDim>
struct Lattice {
  using Vector = std::array<T, kDim>;
  using Shift = std::array<int32_t, kDim>;

  /// More than the relative error of any sum here.
  static constexpr T kRounding = ((2 * kDim) + 4) * std::numeric_limits<T>::epsilon();
  /// Up to here, differences of shifts are exact in T and fit 32 bits.
  static constexpr int32_t kMaxCell = sizeof(T) == 4 ? 1 << 20 : 1 << 29;

  std::array<Vector, kDim> vectors;
  std::array<Shift, kDim> steps;   ///< The shift that crosses a cell along each of its axes.
  std::array<Vector, kDim> duals;  ///< Give a position in cells. Zero on open axes.
  Vector cells_per_unit;           ///< The duals' lengths.
  Vector lengths;                  ///< The vectors' sums of magnitudes.
  T error;                         ///< Of a position in cells, for each cell that it is shifted by.
  T longest_step;                  ///< The largest sum of magnitudes down a column of `steps`.
  uint32_t periodic_axes;
  uint32_t moved_axes;  ///< The coordinates that some shift changes.
  bool is_reduced;      ///< The steps are not the caller's vectors.
  bool usable;          ///< Finite, and not singular along its periodic axes.

  NF_HD static Lattice of(const BoxVectors<T>& box, int64_t cloud, uint32_t periodic_axes) {
    Lattice lattice{};
    lattice.periodic_axes = periodic_axes;
    lattice.longest_step = 1;
    lattice.usable = true;
    for (int row = 0; row < kDim; ++row) {
      lattice.steps[row][row] = 1;
      for (int axis = 0; axis < kDim && larger(row, axis) < box.dim; ++axis) {
        const T entry = lattice.vectors[row][axis] = box.get(cloud, row, axis);
        lattice.lengths[row] += absolute(entry);
        if (lattice.repeats(row) && entry != 0) lattice.moved_axes |= 1U << axis;
      }
      lattice.usable = lattice.usable && is_finite(lattice.lengths[row]);
    }
    lattice.find_duals();
    if (!lattice.usable || !lattice.is_sheared()) return lattice;
    Lattice reduced = lattice;
    reduced.reduce();
    return reduced.usable ? reduced : lattice;
  }

  NF_INLINE static T dot(const Vector& a, const Vector& b) {
    T sum = 0;
    for (int axis = 0; axis < kDim; ++axis) sum += a[axis] * b[axis];
    return sum;
  }

  /// Takes from `rest` what lies along some unit vectors at right angles, and returns its length.
  NF_INLINE static T remove_shares(Vector& rest, const std::array<Vector, kDim>& units, int count) {
    // A second round removes what rounding has left of the first.
    for (int round = 0; round < 2; ++round) {
      for (int i = 0; i < kDim && i < count; ++i) {
        const T share = dot(rest, units[i]);
        for (int axis = 0; axis < kDim; ++axis) rest[axis] -= share * units[i][axis];
      }
    }
    return std::sqrt(dot(rest, rest));
  }

  NF_INLINE static Vector divided(Vector vector, T divisor) {
    for (T& value : vector) value /= divisor;
    return vector;
  }

  [[nodiscard]] NF_INLINE bool repeats(int row) const { return ((periodic_axes >> row) & 1U) != 0; }
  [[nodiscard]] NF_INLINE bool moves(int axis) const { return ((moved_axes >> axis) & 1U) != 0; }

  [[nodiscard]] NF_INLINE Vector offset(const Shift& shift) const {
    Vector sum{};
    if constexpr (kDim <= 3) {
      for (int axis = 0; axis < kDim; ++axis) {
        sum[axis] =
            shift_offset<T>(shift.data(), kDim, [&](int row) { return vectors[row][axis]; });
      }
    } else {
      // Most steps are zero, and change no sum.
      for (int row = 0; row < kDim; ++row) {
        if (shift[row] == 0) continue;
        for (int axis = 0; axis < kDim; ++axis)
          sum[axis] += static_cast<T>(shift[row]) * vectors[row][axis];
      }
    }
    return sum;
  }

  /// What the rounding errors of `offset` are relative to.
  [[nodiscard]] NF_INLINE T magnitude(const Shift& shift) const {
    T sum = 0;
    for (int row = 0; row < kDim; ++row) sum += absolute(static_cast<T>(shift[row])) * lengths[row];
    return sum;
  }

  template <class Sum = int32_t>
  [[nodiscard]] NF_INLINE std::array<Sum, kDim> shift_to(const Shift& cell) const {
    std::array<Sum, kDim> shift{};
    for (int axis = 0; axis < kDim; ++axis) shift[axis] = cell[axis];
    if (!is_reduced) return shift;
    shift = {};
    for (int row = 0; row < kDim; ++row) {
      for (int axis = 0; axis < kDim; ++axis) shift[axis] += Sum{cell[row]} * steps[row][axis];
    }
    return shift;
  }

  /// The shift from the cell at the origin to that of a position. Returns whether it is within
  /// `kMaxCell`.
  NF_INLINE bool find_shift(const Vector& position, Shift& shift) const {
    Shift cell;
    for (int row = 0; row < kDim; ++row) {
      const T cells = kDim <= 3 || repeats(row) ? dot(position, duals[row]) : 0;
      if (!(absolute(cells) <= kMaxCell)) return false;
      cell[row] = round_down(cells);
    }
    const auto wide = shift_to<int64_t>(cell);
    for (int row = 0; row < kDim; ++row) {
      if (wide[row] < -kMaxCell || wide[row] > kMaxCell) return false;
      shift[row] = static_cast<int32_t>(wide[row]);
    }
    return true;
  }

 private:
  static constexpr int32_t kMaxStep = 1 << 16;

  /// Whether a cell is much longer than it is thick, so that a ball touches many.
  [[nodiscard]] NF_INLINE bool is_sheared() const {
    bool sheared = false;
    for (int row = 0; row < kDim; ++row) {
      if (!repeats(row)) continue;
      const Vector slope = divided(vectors[row], 1 / cells_per_unit[row]);
      sheared = sheared || dot(slope, slope) > 3;
    }
    return sheared;
  }

  NF_OUTLINE void find_duals() {
    std::array<Vector, kDim> edges{};
    Vector sizes{};
    for (int row = 0; row < kDim; ++row) {
      if (!repeats(row)) continue;
      edges[row] = offset(steps[row]);
      for (const T value : edges[row]) sizes[row] += absolute(value);
    }
    error = 0;
    for (int own = 0; own < kDim; ++own) {
      if (!repeats(own)) continue;
      // Gram-Schmidt, with this edge taken last. What is left of it points along its dual.
      std::array<Vector, kDim> units{};
      Vector rest{};
      T height = 0;
      for (int step = 1; step <= kDim; ++step) {
        const int row = (own + step) % kDim;
        if (!repeats(row)) continue;
        rest = divided(edges[row], sizes[row]);
        height = remove_shares(rest, units, step - 1);
        units[step - 1] = divided(rest, height);
      }
      cells_per_unit[own] = 1 / (height * sizes[own]);
      duals[own] = divided(units[kDim - 1], height * sizes[own]);
      const T worst = dual_error(own, edges);
      usable = usable && worst <= static_cast<T>(0.0625);
      error = larger(worst, error);
    }
  }

  [[nodiscard]] NF_INLINE T dual_error(int own, const std::array<Vector, kDim>& edges) const {
    T sum = 0;
    for (int row = 0; row < kDim; ++row) {
      if (!repeats(row)) continue;
      sum += absolute(dot(edges[row], duals[own]) - (row == own ? 1 : 0));
      T uses = 0;
      for (const Shift& step : steps) uses += absolute(static_cast<T>(step[row]));
      for (int axis = 0; axis < kDim; ++axis) {
        sum += kRounding * uses * absolute(vectors[row][axis] * duals[own][axis]);
      }
    }
    return sum;
  }

  /// Takes a multiple of one step from another. Returns whether the numbers stay small.
  NF_INLINE static bool subtract(Shift& step, T times, const Shift& other) {
    if (!(absolute(times) <= kMaxStep)) return false;
    for (int axis = 0; axis < kDim; ++axis) {
      const int64_t rest = step[axis] - (int64_t{round_down(times + T{0.5})} * other[axis]);
      if (rest < -kMaxStep || rest > kMaxStep) return false;
      step[axis] = static_cast<int32_t>(rest);
    }
    return true;
  }

  /// Finds short edges that are nearly at right angles, as Lenstra, Lenstra and Lovasz do.
  NF_OUTLINE void reduce() {
    std::array<int, kDim> rows{};
    int count = 0;
    T size = 0;
    for (int row = 0; row < kDim; ++row) {
      if (!repeats(row)) continue;
      rows[count++] = row;
      size = larger(lengths[row], size);
    }
    const auto edge = [&](int at) { return divided(offset(steps[rows[at]]), size); };
    std::array<Vector, kDim> units{};
    Vector heights{};
    // Rounding might make it go round in circles, and any basis will do.
    for (int at = 0, rounds = 0; usable && at < count && rounds < 32 * kDim * kDim; ++rounds) {
      for (int other = at - 1; usable && other >= 0; --other) {
        const T times = dot(edge(at), units[other]) / heights[other];
        usable = subtract(steps[rows[at]], times, steps[rows[other]]);
      }
      Vector rest = edge(at);
      if (at > 0 && remove_shares(rest, units, at - 1) < static_cast<T>(0.9) * heights[at - 1]) {
        const Shift shorter = steps[rows[at]];
        steps[rows[at]] = steps[rows[at - 1]];
        steps[rows[--at]] = shorter;
        continue;
      }
      heights[at] = remove_shares(rest, units, at);
      units[at] = divided(rest, heights[at]);
      ++at;
    }
    is_reduced = true;
    for (int axis = 0; axis < kDim; ++axis) {
      T sum = 0;
      for (const Shift& step : steps) sum += absolute(static_cast<T>(step[axis]));
      longest_step = larger(sum, longest_step);
    }
    if (usable) find_duals();
  }
};

}  // namespace nearfield
