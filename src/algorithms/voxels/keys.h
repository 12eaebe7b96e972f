#pragma once

// Sort keys that order points by cloud and cell. A key is a mixed-radix number over just the cells
// in use, so that it usually fits 32 bits. One that exceeds 64 is cut into words.

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "algorithms/voxels/grid.h"

namespace nearfield {

/// No point lies outside these cells.
struct CellRange {
  std::array<int64_t, kMaxVoxelDim> low, high;
  int64_t first_too_far = kLargest<int64_t>;  ///< The first point whose cell does not fit int32.
};

/// From the bounds alone.
template <class T>
CellRange possible_cells(const VoxelGrid<T>& grid) {
  CellRange range{};
  for (int axis = 0; axis < grid.dim; ++axis) {
    const T low = grid.place(grid.low[axis], axis, 0);
    const T high = grid.place(grid.high[axis], axis, 0);
    range.low[axis] = grid.has_cell(low) ? grid.cell_at(low) : INT32_MIN;
    range.high[axis] = grid.has_cell(high) ? grid.cell_at(high) : INT32_MAX;
  }
  return range;
}

/// Waits.
template <class T, class Exec>
CellRange occupied_cells(Exec& exec, const VoxelGrid<T>& grid, const Clouds<T>& points) {
  CellRange empty{};
  empty.low.fill(INT32_MAX);
  empty.high.fill(INT32_MIN);
  const auto memory = exec.template scratch<CellRange>(1);
  CellRange* range = memory.get();
  exec.for_each("presume_empty", 1, [=] NF_HD(int64_t) { *range = empty; });
  constexpr int64_t kBlock = kPointsPerAtomic<Exec>;
  find_extremes(
      exec, "occupied_cells", ceil_div(points.size, kBlock),
      [=] NF_HD(int64_t block) {
        const auto end = static_cast<int32_t>(smaller<int64_t>((block + 1) * kBlock, points.size));
        for (int axis = 0; axis < grid.dim; ++axis) {
          T low = kInfinity<T>;
          T high = -kInfinity<T>;
          for (auto i = static_cast<int32_t>(block * kBlock); i < end; ++i) {
            const T coordinate = points.row(i)[axis];
            if (!grid.bounds(coordinate, axis)) continue;
            const int64_t cloud = grid.cloud_origins == nullptr ? 0 : points.cloud_of(i);
            const T place = grid.place(coordinate, axis, cloud);
            if (grid.has_cell(place)) {
              low = smaller(low, place);
              high = larger(high, place);
            } else if (grid.bounds(points.row(i))) {
              Exec::atomic_min(&range->first_too_far, i);
            }
          }
          if (low > high) continue;
          Exec::atomic_min(&range->low[axis], grid.cell_at(low));
          Exec::atomic_max(&range->high[axis], grid.cell_at(high));
        }
      },
      4 * kBlock);
  return exec.read(range);
}

/// Some digits of the key. The others have a stride of zero.
struct KeyWord {
  std::array<uint64_t, kMaxVoxelDim> strides{};
  uint64_t cloud_stride = 0;
  uint64_t num_values = 1;

  [[nodiscard]] int bits() const { return std::bit_width(num_values - 1); }
};

/// The least significant first. The last holds the cloud, and points that are left out count as
/// one more cloud.
inline std::vector<KeyWord> key_words(const CellRange& range, int dim, int64_t num_clouds) {
  std::vector<KeyWord> words(1);
  const auto add_digit = [&](uint64_t radix) {
    if (words.back().num_values > kLargest<uint64_t> / radix) words.emplace_back();
    const uint64_t stride = words.back().num_values;
    words.back().num_values *= radix;
    return stride;
  };
  for (int axis = 0; axis < dim; ++axis) {
    const uint64_t stride = add_digit(larger<int64_t>(range.high[axis] - range.low[axis], 0) + 1);
    words.back().strides[axis] = stride;
  }
  const uint64_t stride = add_digit(num_clouds + 1);
  words.back().cloud_stride = stride;
  return words;
}

/// Sorts the points by one word, in their own order or else in that of the words before it.
template <class Key, class T, class Exec>
void sort_by_word(Exec& exec, const VoxelGrid<T>& grid, const Clouds<T>& points, int64_t num_clouds,
                  const CellRange& range, const KeyWord& word, bool is_first, Scratch<Key>& keys,
                  Scratch<int32_t>& order) {
  Key* key = keys.get();
  int32_t* index = order.get();
  const std::array<int64_t, kMaxVoxelDim> low = range.low;
  exec.for_each(
      "voxel_keys", points.size,
      [=] NF_HD(int64_t slot) {
        const int32_t i = is_first ? static_cast<int32_t>(slot) : index[slot];
        const T* point = points.row(i);
        const int64_t cloud = points.cloud_of(i);
        bool counts = cloud < num_clouds;
        uint64_t sum = cloud * word.cloud_stride;
        grid.for_each_axis([&](int axis) {
          const T place = grid.place(point[axis], axis, cloud);
          counts = counts && grid.bounds(point[axis], axis) && grid.has_cell(place);
          if (counts) sum += (grid.cell_at(place) - low[axis]) * word.strides[axis];
        });
        key[slot] = static_cast<Key>(counts ? sum : num_clouds * word.cloud_stride);
        index[slot] = i;
      },
      4);
  exec.sort_by_key(keys, order, points.size, word.bits());
}

}  // namespace nearfield
