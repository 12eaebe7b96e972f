#pragma once

// A dense grid over the few axes that points spread most on. It covers most of them, and its outer
// cells reach to infinity.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "algorithms/search/grid.h"
#include "algorithms/wide/order.h"

namespace nearfield {

/// With more, a ball touches thousands of cells.
inline constexpr int kMostCellAxes = 8;

/// The widest first.
template <class T>
using WidestAxes = std::array<AxisSpread<T>, kMostCellAxes>;

/// Both are included.
struct CellSpan {
  int32_t first, last;
};

template <class T>
struct WideCells {
  /// Starting on a run of cells takes as long as testing so many points.
  static constexpr int kRunCost = 12;

  struct Axis {
    T low, cells_per_unit;
    T cell_width;
    T margin;        ///< In cells, more than rounding does to the distance between two places.
    int32_t number;  ///< Among the coordinates.
    int32_t last;    ///< Of its cells.
    int32_t stride;

    /// In cells. Beyond the grid all are at its edge, which brings no two farther apart.
    [[nodiscard]] NF_INLINE T place(T coordinate) const {
      return clamped((coordinate - low) * cells_per_unit, T{0}, static_cast<T>(last + 1));
    }

    [[nodiscard]] NF_INLINE int32_t cell(T at) const {
      return static_cast<int32_t>(clamped(at, T{0}, static_cast<T>(last)));
    }

    /// The cells that hold all points within a length of a place.
    [[nodiscard]] NF_INLINE CellSpan span(T at, T length) const {
      const T cells = (length * cells_per_unit) + margin;
      return {cell(at - cells), cell(at + cells)};
    }
  };

  std::array<Axis, kMostCellAxes> axes{};
  int num_axes = 0;
  int32_t per_cloud = 1;
  /// Of a query among uniform points, in tests of one. A double would keep the kernels that take
  /// these cells from a GPU without float64.
  float cost = kInfinity<float>;

  /// The cheapest with at most `room` cells, for a cloud of `size` points.
  static WideCells of(const WidestAxes<T>& spreads, T reach, double room, double size) {
    WideCells best;
    for (int count = 1; count <= kMostCellAxes; ++count) {
      const WideCells cells = over(spreads, count, reach, room, size);
      if (cells.cost < best.cost) best = cells;
    }
    return best;
  }

  [[nodiscard]] NF_INLINE uint32_t cell_of(int64_t cloud, const T* point) const {
    auto cell = static_cast<int32_t>(cloud * per_cloud);
    NF_UNROLL_ON_DEVICES
    for (const Axis& axis : axes) cell += axis.stride * axis.cell(axis.place(point[axis.number]));
    return static_cast<uint32_t>(cell);
  }

 private:
  static WideCells over(const WidestAxes<T>& spreads, int count, T reach, double room,
                        double size) {
    constexpr double kMostCells = 1 << 20;  // on an axis, which float32 tells apart
    constexpr T kMargin = 0.0625;           // that a sample leaves out on each side
    std::array<double, kMostCellAxes> spans{};
    double volume = 1;
    for (int i = 0; i < count; ++i) {
      spans.at(i) = smaller<double>(spreads.at(i).width / reach * (1 + (2 * kMargin)), kMostCells);
      volume *= spans.at(i);
    }
    const double side = larger(std::pow(volume / room, 1.0 / count), 1.0);
    if (!(spans.at(count - 1) >= side)) return {};

    WideCells cells{.num_axes = count};
    std::array<double, kMostCellAxes> counts{};
    for (int i = 1; i < count; ++i) room /= counts.at(i) = std::floor(spans.at(i) / side);
    // The cells along the first axis make one run, however fine they are.
    counts[0] = std::floor(clamped(smaller(room, 4 * spans[0]), 1.0, kMostCells));
    double runs = 1;
    for (int i = 0; i < count; ++i) {
      const AxisSpread<T>& spread = spreads.at(i);
      const T per_unit = static_cast<T>(counts.at(i)) / (spread.width * (1 + (2 * kMargin)));
      if (!std::isnormal(per_unit) || !std::isnormal(1 / per_unit)) return {};
      cells.axes.at(i) = {
          .low = spread.low - (spread.width * kMargin),
          .cells_per_unit = per_unit,
          .cell_width = 1 / per_unit,
          .margin = static_cast<T>(4 * (counts.at(i) + 1)) * std::numeric_limits<T>::epsilon(),
          .number = static_cast<int32_t>(spread.axis),
          .last = static_cast<int32_t>(counts.at(i)) - 1,
          .stride = cells.per_cloud};
      cells.per_cloud *= static_cast<int32_t>(counts.at(i));
      const double met = smaller(1 + (2 * counts.at(i) / spans.at(i)), counts.at(i));
      // The ball misses more of the corners with each axis.
      const double kept = larger(met * (1 - (0.05 * i)), 1.0);
      size *= kept / counts.at(i);
      runs *= i > 0 ? kept : 1;
    }
    cells.cost = static_cast<float>(size + (kRunCost * runs));
    return cells;
  }
};

/// Waits.
template <class T, class Exec>
WidestAxes<T> find_widest_axes(Exec& exec, const Clouds<T>& clouds) {
  const auto all = exec.template scratch<AxisSpread<T>>(clouds.dim);
  const auto widest = exec.template scratch<WidestAxes<T>>(1);
  AxisSpread<T>* spreads = all.get();
  WidestAxes<T>* result = widest.get();
  exec.for_each(
      "axis_spreads", clouds.dim,
      [=] NF_HD(int64_t axis) {
        spreads[axis] = AxisSpread<T>::of(clouds, {0, clouds.size}, nullptr, axis);
      },
      100);
  const int64_t dim = clouds.dim;
  exec.for_each(
      "rank_axes", larger<int64_t>(dim, kMostCellAxes),
      [=] NF_HD(int64_t axis) {
        const AxisSpread<T> own = axis < dim ? spreads[axis] : AxisSpread<T>{};
        int rank = 0;
        for (int64_t other = 0; other < dim && rank < kMostCellAxes; ++other) {
          const T width = spreads[other].width;
          rank += width > own.width || (width == own.width && other < axis) ? 1 : 0;
        }
        if (axis >= dim) rank = static_cast<int>(axis);
        if (rank < kMostCellAxes) (*result)[rank] = own;
      },
      20);
  return exec.read(result);
}

}  // namespace nearfield
