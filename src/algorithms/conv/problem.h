#pragma once

#include <cstdint>

#include "algorithms/conv/mapping.h"
#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "core/op_table.h"

namespace nearfield {

/// What the pairs of one output share.
template <class P>
struct OutputRow {
  Range pairs;
  Vec3<P> centre;
  Vec3<P> scale;        ///< `scale_of` this row, unless extents belong to the points.
  int64_t first_point;  ///< Of its cloud.
  P importance;
};

/// A pair, ready to be summed.
template <class T>
struct Tap {
  Sample<T> sample;  ///< Its weight holds the window and `neighbors_importance`.
  int32_t point;     ///< The row of the features, or -1 if the pair is skipped.

  /// For u = 2 * offset / extent, which may be anything if `point` is -1.
  template <class Steps = ExactSteps>
  NF_INLINE static Tap of(const Sampler<T>& sampler, int32_t point, const Vec3<T>& u,
                          T importance) {
    Sample<T> sample = sampler.template sample<Steps>(u);
    if (point < 0 || sample.weight < 0) return {.sample = {}, .point = -1};
    sample.weight *= importance;
    return {.sample = sample, .point = point};
  }
};

/// Long sums add up blocks of this many pairs, which keeps their rounding errors small.
inline constexpr int kPairsPerBlock = 128;

/// The sum of `term(pair)`.
template <class Sum, class Term>
NF_INLINE Sum sum_in_blocks(Range pairs, Term term) {
  Sum total{};
  for (int64_t block = pairs.begin; block < pairs.end; block += kPairsPerBlock) {
    Sum sum{};
    for (int64_t pair = block; pair < smaller(block + kPairsPerBlock, pairs.end); ++pair) {
      sum += term(pair);
    }
    total += sum;
  }
  return total;
}

/// The half of a convolution that does not depend on features or filter values: which pairs there
/// are, and where they sample the filter. Weights have type T, and points type P. It covers the
/// transposed and the sparse convolution too, so kernels need not tell them apart.
template <class T, class P>
struct ConvGeometry {
  const P* points;
  const P* out_points;
  IndexArray indices;
  IndexArray kernel_index;  ///< Takes the place of the points if it has data.
  const int64_t* splits;
  int64_t num_pairs;
  int32_t num_rows;
  int32_t rows_per_cloud;
  int32_t points_per_cloud;

  const P* extents;  ///< Null if all are 2 / `uniform_scale`.
  P uniform_scale;
  int extent_row_stride, extent_axis_stride;
  const P* offset;  ///< Null if it is `host_offset`.
  Vec3<T> host_offset;
  const T* inp_importance;        ///< May be null.
  const T* out_importance;        ///< May be null.
  const T* neighbors_importance;  ///< May be null.

  Vec3<int> size;  ///< Of the filter.
  CoordinateMapping mapping;
  Interpolation interpolation;
  bool align_corners;
  bool windowed;
  bool transposed;

  static ConvGeometry of(const ConvArgs& args) {
    const ContinuousConvOptions& options = *args.options;
    const auto columns = static_cast<int>(args.extents ? args.extents->shape(1) : 1);
    const auto& [offset_x, offset_y, offset_z] = args.host_offset;
    const auto cells = [&](int axis) { return static_cast<int>(args.filters.shape(axis)); };
    return {.points = args.points.data<P>(),
            .out_points = args.out_points.data<P>(),
            .indices = IndexArray::of(args.indices),
            .kernel_index = args.kernel_index ? IndexArray::of(*args.kernel_index) : IndexArray{},
            .splits = args.splits.data<int64_t>(),
            .num_pairs = args.indices.size(),
            .num_rows = static_cast<int32_t>(args.splits.size() - 1),
            .rows_per_cloud = static_cast<int32_t>((args.splits.size() - 1) / args.num_clouds),
            .points_per_cloud = static_cast<int32_t>(args.num_points / args.num_clouds),
            .extents = data_or_null<P>(args.extents),
            .uniform_scale = args.extents ? 0 : 2 / static_cast<P>(args.extent),
            .extent_row_stride = args.extents && args.extents->shape(0) > 1 ? columns : 0,
            .extent_axis_stride = columns == 3 ? 1 : 0,
            .offset = data_or_null<P>(args.offset),
            .host_offset = {static_cast<T>(offset_x), static_cast<T>(offset_y),
                            static_cast<T>(offset_z)},
            .inp_importance = data_or_null<T>(args.inp_importance),
            .out_importance = data_or_null<T>(args.out_importance),
            .neighbors_importance = data_or_null<T>(args.neighbors_importance),
            .size = {cells(2), cells(1), cells(0)},
            .mapping = options.coordinate_mapping,
            .interpolation = options.interpolation,
            .align_corners = options.align_corners,
            .windowed = options.window == Window::poly6,
            .transposed = args.transposed};
  }

  [[nodiscard]] NF_INLINE bool sparse() const { return kernel_index.data != nullptr; }
  [[nodiscard]] NF_INLINE int num_cells() const { return size.x * size.y * size.z; }

  /// Reads device memory, so it is for kernels to call.
  [[nodiscard]] NF_INLINE Sampler<T> sampler() const {
    const auto axis = [&](int at, int cells, T given) {
      if (sparse()) return FilterAxis<T>::of_cell_numbers(cells);
      return FilterAxis<T>::of(cells, align_corners, interpolation,
                               offset != nullptr ? static_cast<T>(offset[at]) : given);
    };
    return {.axes = {axis(0, size.x, host_offset.x), axis(1, size.y, host_offset.y),
                     axis(2, size.z, host_offset.z)},
            .mapping = mapping,
            .nearest = interpolation == Interpolation::nearest_neighbor,
            .windowed = windowed};
  }

  [[nodiscard]] NF_INLINE Range pairs_of(int64_t row) const {
    return split_range(splits, row, num_pairs);
  }

  /// 2 / extent, negated if transposed. NaN for a bad extent, which drops the pairs.
  [[nodiscard]] NF_INLINE Vec3<P> scale_of(int64_t owner) const {
    const auto scale = [&](int64_t axis) {
      if (extents == nullptr) return uniform_scale;
      const P width = extents[(owner * extent_row_stride) + (axis * extent_axis_stride)];
      return width > 0 && is_finite(width) ? 2 / width : kNaN<P>;
    };
    const P sign = transposed ? -1 : 1;
    return {sign * scale(0), sign * scale(1), sign * scale(2)};
  }

  [[nodiscard]] NF_INLINE OutputRow<P> output(int64_t row) const {
    Vec3<P> centre{};
    if (!sparse())
      centre = {out_points[3 * row], out_points[(3 * row) + 1], out_points[(3 * row) + 2]};
    const int32_t cloud = row < rows_per_cloud ? 0 : static_cast<int32_t>(row) / rows_per_cloud;
    return {.pairs = pairs_of(row),
            .centre = centre,
            .scale = scale_of(transposed ? 0 : row),
            .first_point = int64_t{cloud} * points_per_cloud,
            .importance = out_importance != nullptr ? static_cast<P>(out_importance[row]) : 1};
  }

  /// The pair's row among all points, or -1 if its index is out of range.
  [[nodiscard]] NF_INLINE int32_t point_of(const OutputRow<P>& row, int64_t pair) const {
    const int64_t index = indices.get(pair);
    const bool valid = index >= 0 && index < points_per_cloud;
    return valid ? static_cast<int32_t>(row.first_point + index) : -1;
  }

  /// What `Sampler::sample` takes.
  [[nodiscard]] NF_INLINE Vec3<T> scaled_offset(const OutputRow<P>& row, int64_t pair,
                                                int32_t point) const {
    if (sparse()) return cell_numbers(kernel_index.get(pair));
    const P* at = points + (3 * int64_t{point});
    const Vec3<P> scale = transposed && extent_row_stride != 0 ? scale_of(point) : row.scale;
    return {static_cast<T>((at[0] - row.centre.x) * scale.x),
            static_cast<T>((at[1] - row.centre.y) * scale.y),
            static_cast<T>((at[2] - row.centre.z) * scale.z)};
  }

  /// A cell's place on each axis. NaN if there is no such cell, which drops the pair.
  [[nodiscard]] NF_INLINE Vec3<T> cell_numbers(int64_t cell) const {
    if (cell < 0 || cell >= num_cells()) return {kNaN<T>, 0, 0};
    const int line = static_cast<int>(cell) / size.x;
    const int plane = line / size.y;
    return {static_cast<T>(static_cast<int>(cell) - (line * size.x)),
            static_cast<T>(line - (plane * size.y)), static_cast<T>(plane)};
  }

  [[nodiscard]] NF_INLINE Tap<T> tap(const Sampler<T>& sampler, const OutputRow<P>& row,
                                     int64_t pair) const {
    const int32_t point = point_of(row, pair);
    if (point < 0) return {.sample = {}, .point = -1};
    return Tap<T>::of(sampler, point, scaled_offset(row, pair, point), pair_importance(pair));
  }

  [[nodiscard]] NF_INLINE T pair_importance(int64_t pair) const {
    return neighbors_importance != nullptr ? neighbors_importance[pair] : 1;
  }

  [[nodiscard]] NF_INLINE T point_importance(int32_t point) const {
    return inp_importance != nullptr ? inp_importance[point] : 1;
  }

  /// The factor on the features of a pair that is not skipped.
  [[nodiscard]] NF_INLINE T feature_weight(const OutputRow<P>& row, const Tap<T>& tap) const {
    return tap.sample.weight * point_importance(tap.point) * static_cast<T>(row.importance);
  }

  /// Gives the right weights, for less work, but not the right positions.
  [[nodiscard]] NF_INLINE Sampler<T> weigher() const {
    Sampler<T> cheapest = sampler();
    cheapest.mapping = CoordinateMapping::identity;
    return cheapest;
  }

  /// The sum that `normalize` divides by, unless it is zero.
  [[nodiscard]] NF_INLINE T total_weight(const OutputRow<P>& row) const {
    const Sampler<T> weights = weigher();
    return sum_in_blocks<T>(row.pairs,
                            [&](int64_t pair) { return tap(weights, row, pair).sample.weight; });
  }
};

/// What each output is divided by, or null without `normalize`. Weights may cancel, and then the
/// order of their sum matters, so every kernel set takes it from here.
template <class T, class P, class Exec>
Scratch<T> row_normalizers(Exec& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry) {
  if (!args.options->normalize) return nullptr;
  auto normalizers = exec.template scratch<T>(geometry.num_rows);
  T* normalizer = normalizers.get();
  exec.for_each(
      "row_normalizers", geometry.num_rows,
      [=] NF_HD(int64_t i) {
        const T total = geometry.total_weight(geometry.output(i));
        normalizer[i] = total == 0 ? 1 : total;
      },
      200);
  return normalizers;
}

/// The other half of a convolution.
template <class T>
struct ConvOperands {
  const T* features;
  const T* filters;
  const T* normalizers;  ///< May be null.
  T* out;
  int in_channels;
  int out_channels;

  static ConvOperands of(const ConvArgs& args, const T* normalizers, const TensorView& out) {
    return {.features = args.features.data<T>(),
            .filters = args.filters.data<T>(),
            .normalizers = normalizers,
            .out = out.data<T>(),
            .in_channels = static_cast<int>(args.filters.shape(3)),
            .out_channels = static_cast<int>(args.filters.shape(4))};
  }

  NF_INLINE void store(int64_t row, int channel, T sum) const {
    out[(row * out_channels) + channel] = normalizers != nullptr ? sum / normalizers[row] : sum;
  }
};

/// Calls `run(geometry)` with the ConvGeometry of the arguments' types.
template <class Run>
void with_geometry(const ConvArgs& args, Run run) {
  if (args.features.dtype() == float64) {
    run(ConvGeometry<double, double>::of(args));
  } else if (args.points.dtype() == float64) {
    run(ConvGeometry<float, double>::of(args));
  } else {
    run(ConvGeometry<float, float>::of(args));
  }
}

}  // namespace nearfield
