#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "algorithms/rank.h"
#include "algorithms/search/clouds.h"
#include "core/voxel_args.h"

namespace nearfield {

/// Puts coordinates into cells.
template <class T>
struct VoxelGrid {
  int dim;
  std::array<T, kMaxVoxelDim> size, inverse, origin, low, high, first_cell, last_cell;
  bool bounded;
  const T* cloud_origins;  ///< [B, D], or null.

  static VoxelGrid of(const GridArgs& args, int64_t dim) {
    VoxelGrid grid{};
    grid.dim = static_cast<int>(dim);
    for (int axis = 0; axis < dim; ++axis) {
      grid.size[axis] = static_cast<T>(args.size[axis]);
      grid.inverse[axis] = 1 / grid.size[axis];
      grid.origin[axis] = static_cast<T>(args.origin[axis]);
      grid.low[axis] = static_cast<T>(args.low[axis]);
      grid.high[axis] = static_cast<T>(args.high[axis]);
      grid.first_cell[axis] = static_cast<T>(args.first_cell[axis]);
      grid.last_cell[axis] = static_cast<T>(args.last_cell[axis]);
    }
    grid.bounded = args.bounded;
    return grid;
  }

  template <class Body>
  NF_INLINE void for_each_axis(Body body) const {
    if (dim == 3) {
      for (int axis = 0; axis < 3; ++axis) body(axis);
    } else {
      for (int axis = 0; axis < dim; ++axis) body(axis);
    }
  }

  /// False for NaN and infinities too.
  [[nodiscard]] NF_INLINE bool bounds(T coordinate, int axis) const {
    return coordinate >= low[axis] && coordinate <= high[axis];
  }

  [[nodiscard]] NF_INLINE bool bounds(const T* point) const {
    bool inside = true;
    for_each_axis([&](int axis) { inside = inside && bounds(point[axis], axis); });
    return inside;
  }

  /// In cells, before rounding. For a coordinate within the bounds, it stays among their cells.
  [[nodiscard]] NF_INLINE T place(T coordinate, int axis, int64_t cloud) const {
    if (cloud_origins != nullptr) {
      return (coordinate - cloud_origins[(cloud * dim) + axis]) / size[axis];
    }
    const T plain = (coordinate - origin[axis]) * inverse[axis];
    if (!bounded) return plain;
    return larger(coordinate < high[axis] ? smaller(plain, last_cell[axis]) : plain,
                  first_cell[axis]);
  }

  NF_INLINE static bool has_cell(T place) { return place >= T{-0x1p31} && place < T{0x1p31}; }

  /// For a place that has one.
  NF_INLINE static int32_t cell_at(T place) {
    const auto whole = static_cast<int32_t>(place);
    return whole - (static_cast<T>(whole) > place ? 1 : 0);
  }

  [[nodiscard]] NF_INLINE int32_t cell(const T* point, int axis, int64_t cloud) const {
    return cell_at(place(point[axis], axis, cloud));
  }

  [[nodiscard]] NF_INLINE T center(int32_t cell, int axis) const {
    return ((static_cast<T>(cell) * size[axis]) + (size[axis] / 2)) + origin[axis];
  }
};

/// How many points one work item looks through before it turns to atomics.
template <class Exec>
inline constexpr int64_t kPointsPerAtomic = Exec::kSerialItems < 16 ? 16 : Exec::kSerialItems;

/// The origins of `grid_subsample`.
template <class T, class Exec>
Scratch<T> origins_below_clouds(Exec& exec, const VoxelGrid<T>& grid, const Clouds<T>& points) {
  const int64_t count = points.num_clouds * grid.dim;
  const auto memory = exec.template scratch<int64_t>(count);
  auto origins = exec.template scratch<T>(count);
  int64_t* lowest = memory.get();
  T* origin = origins.get();
  exec.for_each("presume_high", count, [=] NF_HD(int64_t i) { lowest[i] = kLargest<int64_t>; });
  constexpr int64_t kBlock = kPointsPerAtomic<Exec>;
  find_extremes(
      exec, "lowest_coordinates", ceil_div(points.size, kBlock),
      [=] NF_HD(int64_t block) {
        const auto end = smaller<int64_t>((block + 1) * kBlock, points.size);
        for (int64_t begin = block * kBlock; begin < end;) {
          const int64_t cloud = points.cloud_of(static_cast<int32_t>(begin));
          const int64_t stop = smaller(end, points.range_of(cloud).end);
          for (int axis = 0; axis < grid.dim; ++axis) {
            T least = kLargest<T>;
            for (int64_t i = begin; i < stop; ++i) {
              const T* point = points.row(i);
              if (point[axis] < least && grid.bounds(point)) least = point[axis];
            }
            Exec::atomic_min(lowest + (cloud * grid.dim) + axis, rank_of(least));
          }
          begin = stop;
        }
      },
      4 * kBlock);
  exec.for_each("cloud_origins", count, [=] NF_HD(int64_t i) {
    const int64_t axis = i % grid.dim;
    origin[i] = std::floor(with_rank<T>(lowest[i]) * grid.inverse[axis]) * grid.size[axis];
  });
  return origins;
}

}  // namespace nearfield
