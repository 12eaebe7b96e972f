#pragma once

// The first step of every periodic search: it finds the lattices, bounds what rounding can do to
// the positions when they are wrapped into one cell, and checks what only the device can see.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "algorithms/periodic/lattice.h"
#include "algorithms/search/problem.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {

/// The most cells that one query may touch.
inline constexpr int64_t kMaxImageCells = 1 << 24;

template <size_t kDim>
NF_INLINE bool is_zero(const std::array<int32_t, kDim>& shift) {
  int32_t any = 0;
  for (const int32_t step : shift) any |= step;
  return any == 0;
}

/// A position, and its image in the cell at the origin.
template <class T, int kDim>
struct Wrapped {
  std::array<T, kDim> given, inside{};
  std::array<int32_t, kDim> shift{};  ///< From the second to the first.
  bool finite = true;
  bool usable;

  NF_INLINE Wrapped(const Lattice<T, kDim>& lattice, const std::array<T, kDim>& position)
      : given(position) {
    for (const T coordinate : given) finite = finite && is_finite(coordinate);
    usable = lattice.usable && finite && lattice.find_shift(given, shift);
    const auto offset = lattice.offset(shift);
    for (int axis = 0; axis < kDim; ++axis) inside[axis] = given[axis] - offset[axis];
  }

  NF_INLINE Wrapped(const Lattice<T, kDim>& lattice, const Clouds<T>& clouds, int32_t index)
      : Wrapped(lattice, position_of(clouds, index)) {}

  NF_INLINE static std::array<T, kDim> position_of(const Clouds<T>& clouds, int32_t index) {
    std::array<T, kDim> position{};
    for (int axis = 0; axis < kDim; ++axis) {
      if (axis < clouds.dim) position[axis] = clouds.row(index)[axis];
    }
    return position;
  }

  /// Times `kRounding`, more than this position adds to the difference between a pair's vector and
  /// the one between wrapped positions. Only a few roundings involve the large values of a far
  /// position: `kDim` in the offset of either vector, and one where the given positions meet.
  [[nodiscard]] NF_INLINE T magnitude(const Lattice<T, kDim>& lattice) const {
    T near = 0;
    T far = ((2 * kDim) + 1) * lattice.magnitude(shift);
    for (int axis = 0; axis < kDim; ++axis) {
      // Along an axis that no shift moves, differences are exact whatever the coordinates.
      if (!lattice.moves(axis)) continue;
      near += absolute(inside[axis]);
      far += absolute(given[axis]);
    }
    return near + (far * kOneRounding);
  }

  /// As a share of `kRounding`.
  static constexpr T kOneRounding =
      std::numeric_limits<T>::epsilon() / 2 / Lattice<T, kDim>::kRounding;
};

/// A bound on values without a sign, in 32 bits that every device's atomics can raise.
template <class T>
struct UpperBound {
  static constexpr int kDropped = 8 * (sizeof(T) - 4);

  int64_t bits;

  template <class Exec>
  NF_INLINE void include(T value) {
    if (value > 0) Exec::atomic_max(&bits, static_cast<int64_t>(bits_of(value) >> kDropped) + 1);
  }

  [[nodiscard]] NF_INLINE T value() const {
    return from_bits<T>(static_cast<uint64_t>(bits) << kDropped);
  }
};

/// Over the points and queries of a cloud.
template <class T, int kDim>
struct WrapBounds {
  UpperBound<T> magnitude;
  UpperBound<T> stray;  ///< How far outside the cell rounding has left one, in cells.
  int64_t occupied;     ///< 1 if there is a usable point.
  int64_t shifted;      ///< In a box of many dimensions, 1 if a point was given outside the cell.
  /// In such a box, how far the points reach from each wall, in cells. A ball would
  /// otherwise touch twice the cells for each axis that they are flat on.
  std::array<std::array<UpperBound<T>, 2>, kDim <= 3 ? 0 : kDim> depths;
};

struct BoxFindings {
  /// One more than the number of some box, point or query that is at fault, or zero.
  int64_t singular, far_point, far_query, too_many_cells;
  int64_t most_cells;      ///< In the reach of one query of a radius search, or more.
  int64_t sharp, blurred;  ///< 1 if there is such a position. See `Wrapping::is_blurred`.

  /// Then the bounds, which serve all positions alike, are far too wide for some.
  [[nodiscard]] NF_INLINE bool is_mixed() const { return sharp != 0 && blurred != 0; }

  [[nodiscard]] NF_INLINE bool has_fault() const {
    return (singular | far_point | far_query | too_many_cells) != 0;
  }
};

/// The boxes as kernels see them.
template <class T, int kDim>
struct Wrapping {
  BoxVectors<T> vectors;
  uint32_t periodic_axes;
  const bool* periodic_by_cloud;  ///< [B, D], or null.
  Lattice<T, kDim>* lattices;
  int64_t num_lattices;
  BoxFindings* findings;  ///< The bounds follow in memory. Both start as zeros.
  WrapBounds<T, kDim>* bounds;
  int32_t sharp_cells;
  bool sharp_only;  ///< The survey takes a blurred position for one that is not usable.

  static int64_t zeroed_bytes(int64_t num_clouds) {
    return int64_t{sizeof(BoxFindings)} + (num_clouds * int64_t{sizeof(WrapBounds<T, kDim>)});
  }

  [[nodiscard]] NF_INLINE const Lattice<T, kDim>& lattice(int64_t cloud) const {
    return lattices[smaller(cloud, num_lattices - 1)];
  }

  /// Whether a position lies so many cells away that the slack for its rounding is about the
  /// distance between neighbours.
  [[nodiscard]] NF_INLINE bool is_blurred(const std::array<int32_t, kDim>& shift) const {
    bool beyond = false;
    for (const int32_t step : shift) beyond = beyond || step > sharp_cells || -step > sharp_cells;
    return beyond;
  }

  template <class Exec>
  NF_INLINE void find_lattice(int64_t number) const {
    uint32_t axes = periodic_by_cloud == nullptr ? periodic_axes : 0;
    for (int axis = 0; axis < vectors.dim && periodic_by_cloud != nullptr; ++axis) {
      if (periodic_by_cloud[(number * vectors.dim) + axis]) axes |= 1U << axis;
    }
    lattices[number] = Lattice<T, kDim>::of(vectors, number, axes);
    if (!lattices[number].usable) Exec::atomic_max(&findings->singular, number + 1);
  }

  /// Takes a point or a query into the bounds.
  template <class Exec>
  [[nodiscard]] NF_INLINE Wrapped<T, kDim> survey(const Clouds<T>& clouds, int32_t index,
                                                  bool is_point) const {
    const int64_t cloud = clouds.cloud_of(index);
    const Lattice<T, kDim>& own = lattice(cloud);
    Wrapped<T, kDim> point(own, clouds, index);
    if (point.finite && !point.usable) {
      Exec::atomic_max(is_point ? &findings->far_point : &findings->far_query, index + 1);
    }
    const bool blurred = is_blurred(point.shift);
    point.usable = point.usable && !(blurred && sharp_only);
    if (!point.usable) return point;
    Exec::atomic_max(blurred ? &findings->blurred : &findings->sharp, 1);
    T stray = 0;
    for (int row = 0; row < kDim; ++row) {
      if (kDim > 3 && !own.repeats(row)) continue;
      const T at = own.dot(point.inside, own.duals[row]);
      stray = larger(larger(-at, at - 1), stray);
      if constexpr (kDim > 3) {
        if (!is_point) continue;
        bounds[cloud].depths[row][0].template include<Exec>(at);
        bounds[cloud].depths[row][1].template include<Exec>(1 - at);
      }
    }
    bounds[cloud].magnitude.template include<Exec>(point.magnitude(own));
    bounds[cloud].stray.template include<Exec>(stray);
    if (is_point) Exec::atomic_max(&bounds[cloud].occupied, 1);
    if (kDim > 3 && is_point && !is_zero(point.shift)) Exec::atomic_max(&bounds[cloud].shifted, 1);
    return point;
  }

  /// More than the two ways of working out a vector with this shift between wrapped positions can
  /// differ by.
  [[nodiscard]] NF_INLINE T slack(int64_t cloud, const std::array<int32_t, kDim>& shift) const {
    return Lattice<T, kDim>::kRounding *
           ((2 * bounds[cloud].magnitude.value()) + lattice(cloud).magnitude(shift));
  }

  /// More than the Euclidean length of a vector between wrapped positions, if the caller's has at
  /// most this length in the metric.
  [[nodiscard]] NF_INLINE T widened(int64_t cloud, Metric metric, T length) const {
    const T stretch = metric == Metric::linf ? std::sqrt(static_cast<T>(vectors.dim)) : 1;
    return (length * stretch * (1 + (2 * Lattice<T, kDim>::kRounding))) + (2 * slack(cloud, {}));
  }

  /// For each axis of the cells, more than such a vector spans on it.
  [[nodiscard]] NF_INLINE std::array<T, kDim> spans(int64_t cloud, T widened_length) const {
    const Lattice<T, kDim>& own = lattice(cloud);
    T widest = 0;
    for (const T per_unit : own.cells_per_unit) widest = larger(widened_length * per_unit, widest);
    const T error = 4 * own.error * (widest + (3 * bounds[cloud].stray.value()) + 3);
    std::array<T, kDim> cells{};
    for (int row = 0; row < kDim; ++row) {
      if (own.repeats(row)) cells[row] = (widened_length * own.cells_per_unit[row]) + error;
    }
    return cells;
  }
};

/// Owns the memory behind a Wrapping.
template <class T, int kDim>
class Boxes {
 public:
  /// Queues nothing.
  template <class Exec>
  Boxes(Exec& exec, const BoxArgs& box, const Clouds<T>& points, bool sharp_only = false)
      : checked_by_(box.checked_by) {
    const int64_t num_clouds = points.num_clouds;
    const auto vectors = BoxVectors<T>::of(box.vectors);
    const int64_t count = box.periodic_by_cloud ? num_clouds : vectors.count;
    lattices_ = exec.template scratch<Lattice<T, kDim>>(count);
    zeroed_ = exec.template scratch<std::byte>(Wrapping<T, kDim>::zeroed_bytes(num_clouds));
    auto* findings = reinterpret_cast<BoxFindings*>(zeroed_.get());
    view_ = {.vectors = vectors,
             .periodic_axes = box.periodic_axes,
             .periodic_by_cloud = data_or_null<bool>(box.periodic_by_cloud),
             .lattices = lattices_.get(),
             .num_lattices = count,
             .findings = findings,
             .bounds = reinterpret_cast<WrapBounds<T, kDim>*>(findings + 1),
             .sharp_cells = sharp_cells(points),
             .sharp_only = sharp_only};
  }

  [[nodiscard]] const Wrapping<T, kDim>& view() const { return view_; }
  [[nodiscard]] bool is_checked() const { return checked_by_ != nullptr; }

  /// Waits and throws for a fault. Without checks, it finds nothing.
  template <class Exec>
  BoxFindings report(Exec& exec) const {
    if (!is_checked()) return {};
    const BoxFindings found = exec.read(view_.findings);
    if (found.has_fault()) refuse(found);
    return found;
  }

 private:
  static int32_t sharp_cells(const Clouds<T>& points) {
    const auto dim = static_cast<double>(points.dim);
    const double across = std::pow(1.0 + points.cloud_size, 1 / dim);
    // The slack for a position that is one cell away on every axis, in cells.
    const double slack = ((2 * kDim) + 2) * std::numeric_limits<T>::epsilon() * dim;
    const double cells = 1 / (4 * slack * across);
    return static_cast<int32_t>(clamped<double>(cells, 16, Lattice<T, kDim>::kMaxCell));
  }

  void refuse(const BoxFindings& found) const {
    const auto require = [&](int64_t finding, const char* name, const std::string& rule) {
      if (finding == 0) return;
      throw ValueError(text(checked_by_, ": ", name, " must ", rule, " at position ", finding - 1));
    };
    const std::string near = text("lie within ", Lattice<T, kDim>::kMaxCell,
                                  " cells of the box's origin, got one beyond");
    require(found.singular, "box", "be finite and not singular, got a bad one");
    require(found.far_point, "points", near);
    require(found.far_query, "queries", near);
    require(found.too_many_cells, "box",
            text("fit at most ", kMaxImageCells,
                 " times into a query's reach, got more for the query"));
  }

  const char* checked_by_;
  Scratch<Lattice<T, kDim>> lattices_;
  Scratch<std::byte> zeroed_;
  Wrapping<T, kDim> view_{};
};

/// On a GPU, the threads that start together would all find the bounds at zero and queue to raise
/// them. So a few points go first.
template <class T, int kDim, class Exec>
void survey_some(Exec& exec, const Wrapping<T, kDim>& boxes, const Clouds<T>& points) {
  constexpr int32_t kFew = 512;
  if (Exec::kIsCpu || points.size < 128 * kFew) return;
  exec.for_each(
      "survey_some", kFew,
      [=] NF_HD(int64_t i) {
        (void)boxes.template survey<Exec>(points, static_cast<int32_t>(i * points.size / kFew),
                                          true);
      },
      30);
}

/// Clears the findings and the bounds too.
template <class T, int kDim, class Exec>
void find_lattices(Exec& exec, const Wrapping<T, kDim>& boxes, int64_t num_clouds) {
  exec.zero(boxes.findings, boxes.zeroed_bytes(num_clouds));
  exec.for_each(
      "find_lattices", boxes.num_lattices,
      [=] NF_HD(int64_t i) { boxes.template find_lattice<Exec>(i); }, 300);
}

}  // namespace nearfield
