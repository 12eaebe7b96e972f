#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "algorithms/inspect.h"
#include "nearfield/trilinear.h"

namespace nearfield {

/// The two nodes around a coordinate on one axis.
template <class T>
struct NodePair {
  int64_t below = -1;  ///< Either is -1 outside the grid.
  int64_t above = -1;
  T share = 0;  ///< Of the one above.

  NF_INLINE NodePair(T coordinate, int64_t size) {
    if (!(coordinate > -1 && coordinate < T{0x1p31})) return;
    const T whole = std::floor(coordinate);
    const auto node = static_cast<int64_t>(whole);
    share = coordinate - whole;
    const int64_t next = node + (share > 0 ? 1 : 0);
    below = node < size ? node : -1;
    above = next < size ? next : -1;
  }

  [[nodiscard]] NF_INLINE bool is_inside() const { return below >= 0 && above >= 0; }
  [[nodiscard]] NF_INLINE int64_t node(int step) const { return step != 0 ? above : below; }
  [[nodiscard]] NF_INLINE T weight(int step) const { return step != 0 ? share : 1 - share; }
};

template <class T, class Exec>
int64_t find_outside_as(Exec& exec, const TensorView& tensor, std::array<int64_t, 3> size) {
  const T* points = tensor.data<T>();
  return find_first(exec, "find_outside_grid", tensor.size() / 3, [=] NF_HD(int64_t i) {
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      inside = inside && NodePair<T>(points[(3 * i) + axis], size[axis]).is_inside();
    }
    return !inside;
  });
}

template <class Exec>
int64_t find_outside_grid(const Context& ctx, const TensorView& points,
                          std::array<int64_t, 3> size) {
  Exec exec(ctx);
  return points.dtype() == float32 ? find_outside_as<float>(exec, points, size)
                                   : find_outside_as<double>(exec, points, size);
}

template <class T, class Exec>
void corners_as(Exec& exec, const TensorView& tensor, std::array<int64_t, 3> size,
                const Corners& out) {
  const T* points = tensor.data<T>();
  auto* indices = out.indices.data<int32_t>();
  T* weights = out.weights.data<T>();
  exec.for_each(
      "trilinear_corners", tensor.size() / 3,
      [=] NF_HD(int64_t i) {
        const NodePair<T> x(points[3 * i], size[0]);
        const NodePair<T> y(points[(3 * i) + 1], size[1]);
        const NodePair<T> z(points[(3 * i) + 2], size[2]);
        for (int corner = 0; corner < 8; ++corner) {
          const int64_t a = x.node(corner & 4);
          const int64_t b = y.node(corner & 2);
          const int64_t c = z.node(corner & 1);
          const int64_t node = a < 0 || b < 0 || c < 0 ? -1 : (((a * size[1]) + b) * size[2]) + c;
          indices[(8 * i) + corner] = static_cast<int32_t>(node);
          weights[(8 * i) + corner] =
              x.weight(corner & 4) * y.weight(corner & 2) * z.weight(corner & 1);
        }
      },
      20);
}

template <class Exec>
void portable_trilinear_corners(const Context& ctx, const TensorView& points,
                                std::array<int64_t, 3> size, const Corners& out) {
  Exec exec(ctx);
  points.dtype() == float32 ? corners_as<float>(exec, points, size, out)
                            : corners_as<double>(exec, points, size, out);
}

}  // namespace nearfield
