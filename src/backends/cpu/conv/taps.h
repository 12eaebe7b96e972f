#pragma once

// The geometry of a tile's pairs: which cells each one adds to, and with what shares.

#include <array>
#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// How far ahead of their use the features of a pair are fetched.
inline constexpr int kPairsAhead = 16;

/// Pairs, with an array for each field.
template <class T>
struct Taps {
  static constexpr int kCapacity = 4096;
  /// Leaves room for looking ahead, and keeps the arrays in different sets of the cache.
  static constexpr int kStride = kCapacity + 80;

  template <class Field>
  using Array = std::array<Field, kStride>;

  Array<int32_t> point;  ///< -1 if the pair is skipped.
  Array<int32_t> cell;   ///< The first of its corners.
  Array<T> x, y, z;      ///< The scaled offset, and once placed the position in the filter.
  Array<T> importance;
  std::array<Array<T>, 8> share;  ///< Of the corner x + 2 y + 4 z.
};

/// How the corners of a tap lie among the cells.
struct Corners {
  int64_t step_y, step_z;
  int single_axes;  ///< The bits of a corner whose axes have no second cell to share with.

  static Corners of(const Vec3<int>& cells, bool nearest) {
    const int flat = (cells.x == 1 ? 1 : 0) | (cells.y == 1 ? 2 : 0) | (cells.z == 1 ? 4 : 0);
    return {
        .step_y = cells.x, .step_z = int64_t{cells.x} * cells.y, .single_axes = nearest ? 7 : flat};
  }

  [[nodiscard]] NF_INLINE bool has(int corner) const { return (corner & single_axes) == 0; }

  /// From the first corner's cell.
  [[nodiscard]] NF_INLINE int64_t offset(int corner) const {
    return (corner & 1) + (((corner >> 1) & 1) * step_y) + ((corner >> 2) * step_z);
  }
};

/// Appends a row's pairs from `first` on. Returns false if they need more than their points and
/// their own importances, or if one is out of range.
template <class T, class P>
NF_INLINE bool append_usual_pairs(const ConvGeometry<T, P>& geometry, const OutputRow<P>& row,
                                  Range pairs, Taps<T>& taps, int first) {
  if (geometry.sparse() || geometry.inp_importance != nullptr ||
      (geometry.transposed && geometry.extent_row_stride != 0)) {
    return false;
  }
  const auto count = static_cast<int>(pairs.size());
  const P* points = geometry.points;
  const auto append = [&](const auto* indices) {
    const auto limit = static_cast<uint64_t>(geometry.points_per_cloud);
    for (int i = 0; i < count; ++i) {
      if (static_cast<uint64_t>(indices[i]) >= limit) return false;
      const int64_t point = row.first_point + indices[i];
      taps.point[first + i] = static_cast<int32_t>(point);
      taps.x[first + i] = static_cast<T>((points[3 * point] - row.centre.x) * row.scale.x);
      taps.y[first + i] = static_cast<T>((points[(3 * point) + 1] - row.centre.y) * row.scale.y);
      taps.z[first + i] = static_cast<T>((points[(3 * point) + 2] - row.centre.z) * row.scale.z);
    }
    return true;
  };
  const void* indices = geometry.indices.data;
  if (!(geometry.indices.wide ? append(static_cast<const int64_t*>(indices) + pairs.begin)
                              : append(static_cast<const int32_t*>(indices) + pairs.begin))) {
    return false;
  }
  const T* given = geometry.neighbors_importance;
  const auto importance = static_cast<T>(row.importance);
  for (int i = 0; i < count; ++i)
    taps.importance[first + i] =
        given != nullptr ? given[pairs.begin + i] * importance : importance;
  return true;
}

/// Appends the pairs whose index is in range to the `size` taps there are. Returns their new
/// number.
template <class T, class P>
int append_pairs(const ConvGeometry<T, P>& shared, const OutputRow<P>& output, Range pairs,
                 Taps<T>& taps, int size) {
  const ConvGeometry<T, P> geometry = shared;  // copies, which no store can change
  const OutputRow<P> row = output;
  if (append_usual_pairs(shared, row, pairs, taps, size))
    return size + static_cast<int>(pairs.size());
  for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
    const int32_t point = geometry.point_of(row, pair);
    if (point < 0) continue;
    const Vec3<T> u = geometry.scaled_offset(row, pair, point);
    taps.point[size] = point;
    taps.x[size] = u.x;
    taps.y[size] = u.y;
    taps.z[size] = u.z;
    taps.importance[size] = geometry.pair_importance(pair) * geometry.point_importance(point) *
                            static_cast<T>(row.importance);
    ++size;
  }
  return size;
}

/// The compiler vectorises this loop, given that the options in it are constants.
template <class T, CoordinateMapping kMapping, bool kNearest>
void place_taps_with(Sampler<T> sampler, Vec3<int> cells, Taps<T>& taps, int size) {
  sampler.mapping = kMapping;
  sampler.nearest = kNearest;
  const T least_weight = sampler.windowed ? 0 : 1;
  sampler.windowed = true;
  // With a cell to spare, the nearest one is always the first of a stencil.
  constexpr int kSpare = kNearest ? 1 : 0;
  for (int i = 0; i < size; ++i) {
    const Sample<T> sample = sampler.sample({taps.x[i], taps.y[i], taps.z[i]});
    const auto x = Stencil<T>::of(sample.x, larger(cells.x + kSpare, 2));
    const auto y = Stencil<T>::of(sample.y, larger(cells.y + kSpare, 2));
    const auto z = Stencil<T>::of(sample.z, larger(cells.z + kSpare, 2));
    const T weight = larger(sample.weight, least_weight) * taps.importance[i];
    taps.x[i] = sample.x;
    taps.y[i] = sample.y;
    taps.z[i] = sample.z;
    taps.point[i] |= sample.weight < 0 ? -1 : 0;
    taps.cell[i] = (((z.first * cells.y) + y.first) * cells.x) + x.first;
    NF_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      taps.share[corner][i] = weight * ((corner & 4) != 0 ? z.upper : z.lower) *
                              ((corner & 2) != 0 ? y.upper : y.lower) *
                              ((corner & 1) != 0 ? x.upper : x.lower);
    }
  }
}

template <class T, CoordinateMapping kMapping>
void place_mapped_taps(const Sampler<T>& sampler, Vec3<int> cells, Taps<T>& taps, int size) {
  if (sampler.nearest) {
    place_taps_with<T, kMapping, true>(sampler, cells, taps, size);
  } else {
    place_taps_with<T, kMapping, false>(sampler, cells, taps, size);
  }
}

/// Works out cells and shares from the offsets.
template <class T>
void place_taps(const Sampler<T>& sampler, Vec3<int> cells, Taps<T>& taps, int size) {
  using enum CoordinateMapping;
  if (sampler.mapping == ball_to_cube_volume_preserving) {
    place_mapped_taps<T, ball_to_cube_volume_preserving>(sampler, cells, taps, size);
  } else if (sampler.mapping == ball_to_cube_radial) {
    place_mapped_taps<T, ball_to_cube_radial>(sampler, cells, taps, size);
  } else {
    place_mapped_taps<T, identity>(sampler, cells, taps, size);
  }
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
