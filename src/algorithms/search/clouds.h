#pragma once

#include <bit>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "core/op_table.h"

namespace nearfield {

/// A point as the spatial indexes keep it: its first three coordinates, zero where it has fewer.
/// All three are NaN if any of its coordinates is not finite, so that it fails every comparison.
template <class T>
struct alignas(4 * sizeof(T)) Site {
  T x, y, z;
  int32_t index;
};

/// Points in one or more clouds, as kernels see them.
template <class T>
struct Clouds {
  const T* coordinates;
  int64_t dim;
  int32_t size;
  int64_t num_clouds;
  const int64_t* splits;  ///< Null if all clouds have `cloud_size` points.
  int32_t cloud_size;

  static Clouds of(const CloudsArgs& args) {
    return {.coordinates = args.points.data<T>(),
            .dim = args.points.shape(-1),
            .size = static_cast<int32_t>(args.size),
            .num_clouds = args.num_clouds,
            .splits = data_or_null<int64_t>(args.splits),
            .cloud_size = static_cast<int32_t>(args.size / larger<int64_t>(args.num_clouds, 1))};
  }

  /// Or more: the splits are on the device.
  [[nodiscard]] int32_t largest_cloud() const { return splits == nullptr ? cloud_size : size; }

  /// Of a cloud's number.
  [[nodiscard]] int cloud_bits() const {
    return static_cast<int>(std::bit_width<uint64_t>(larger<int64_t>(num_clouds - 1, 0)));
  }

  [[nodiscard]] NF_INLINE const T* row(int64_t index) const { return coordinates + (index * dim); }

  [[nodiscard]] NF_INLINE int64_t cloud_of(int32_t index) const {
    if (num_clouds <= 1) return 0;
    return splits == nullptr ? index / cloud_size : split_of(splits, num_clouds - 1, index);
  }

  [[nodiscard]] NF_INLINE Range range_of(int64_t cloud) const {
    if (splits != nullptr) return split_range(splits, cloud, size);
    return {.begin = cloud * cloud_size, .end = (cloud + 1) * cloud_size};
  }

  [[nodiscard]] NF_INLINE Site<T> site(int32_t index) const {
    const T* point = row(index);
    Site<T> site{point[0], dim > 1 ? point[1] : 0, dim > 2 ? point[2] : 0, index};
    bool finite = is_finite(site.x) && is_finite(site.y) && is_finite(site.z);
    for (int64_t axis = 3; axis < dim; ++axis) finite = finite && is_finite(point[axis]);
    if (!finite) site.x = site.y = site.z = kNaN<T>;
    return site;
  }
};

/// The sites of all points, in the given order or else in their own. Sites that match nothing
/// follow, up to a multiple of `padding`.
template <class T, class Exec>
Scratch<Site<T>> gather_sites(Exec& exec, const Clouds<T>& clouds, const int32_t* order = nullptr,
                              int64_t padding = 1) {
  const int64_t count = ceil_div(clouds.size, padding) * padding;
  auto sites = exec.template scratch<Site<T>>(count);
  Site<T>* site = sites.get();
  exec.for_each(
      "gather_sites", count,
      [=] NF_HD(int64_t i) {
        const auto at = static_cast<int32_t>(i);
        site[i] = at < clouds.size ? clouds.site(order != nullptr ? order[at] : at)
                                   : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, at};
      },
      5);
  return sites;
}

/// The coordinates in blocks of `kBlock` points, each [D, kBlock], in the given order or else in
/// their own. A point that is not finite is all NaN, and so is the rest of the last block.
template <int kBlock, class T, class Exec>
Scratch<T> transpose_in_blocks(Exec& exec, const Clouds<T>& clouds,
                               const int32_t* order = nullptr) {
  const int64_t count = ceil_div(clouds.size, kBlock) * kBlock;
  auto memory = exec.template scratch<T>(count * clouds.dim);
  T* blocks = memory.get();
  exec.for_each(
      "transpose_in_blocks", count,
      [=] NF_HD(int64_t i) {
        const int32_t index = order != nullptr ? order[i] : static_cast<int32_t>(i);
        const bool finite = i < clouds.size && is_finite(clouds.site(index).x);
        T* column = blocks + ((i - (i % kBlock)) * clouds.dim) + (i % kBlock);
        for (int64_t axis = 0; axis < clouds.dim; ++axis) {
          column[axis * kBlock] = finite ? clouds.row(index)[axis] : kNaN<T>;
        }
      },
      2 * clouds.dim);
  return memory;
}

/// Calls `work(T{})` with the type of the coordinates.
template <class Work>
auto with_coordinate_type(const CloudsArgs& clouds, Work work) {
  return clouds.points.dtype() == float32 ? work(float{}) : work(double{});
}

}  // namespace nearfield
