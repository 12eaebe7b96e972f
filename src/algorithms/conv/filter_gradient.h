#pragma once

// The filter's gradient, a slice of the rows at a time: sum each row's features into the cells of
// the filter, and multiply those by the rows' gradients.

#include <cstdint>

#include "algorithms/conv/matrix_product.h"
#include "algorithms/conv/problem.h"
#include "algorithms/conv/segments.h"

namespace nearfield {

/// Fills `cells`, [segments, cells, Cin] and zero before, and `gradients`, [segments, Cout]. The
/// `lanes` items of a segment share its channels.
template <class T, class P>
struct FillCells {
  ConvGeometry<T, P> geometry;
  ListSegments segments;
  int64_t first_segment;
  const T* features;
  const T* out_gradient;
  int64_t in_channels, out_channels, lanes;
  T* cells;
  T* gradients;

  NF_INLINE void operator()(int64_t item) const {
    const int64_t slot = item / lanes;
    const int64_t lane = item % lanes;
    const ListSegment segment = segments.at(first_segment + slot);
    const OutputRow<P> row = geometry.output(segment.row);
    const Sampler<T> sampler = geometry.sampler();
    T* own = cells + (slot * geometry.num_cells() * in_channels);
    bool used = false;
    for (int64_t pair = segment.pairs.begin; pair < segment.pairs.end; ++pair) {
      const Tap<T> tap = geometry.tap(sampler, row, pair);
      if (tap.point < 0) continue;
      used = true;
      const T weight = geometry.feature_weight(row, tap);
      const T* from = features + (tap.point * in_channels);
      for_each_corner(tap.sample, geometry.size, [&](int cell, T share) {
        if (share == 0) return;
        for (int64_t in = lane; in < in_channels; in += lanes) {
          own[(cell * in_channels) + in] += weight * share * from[in];
        }
      });
    }
    for (int64_t out = lane; out < out_channels; out += lanes) {
      gradients[(slot * out_channels) + out] =
          used ? out_gradient[(segment.row * out_channels) + out] : 0;
    }
  }
};

/// Adds up partial gradients, [parts, Cout, cells * Cin], into the layout of the filter.
template <class T, class Exec>
void sum_filter_parts(Exec& exec, const T* parts, int64_t num_parts, const TensorView& out) {
  const int64_t size = out.size();
  const int64_t out_channels = out.shape(-1);
  T* to = out.data<T>();
  exec.for_each(
      "sum_filter_parts", size,
      [=] NF_HD(int64_t i) {
        const int64_t width = size / out_channels;
        to[(i % width * out_channels) + (i / width)] = sum_in_blocks<T>(
            {0, num_parts}, [&](int64_t part) { return parts[(part * size) + i]; });
      },
      num_parts + 4);
}

template <class T, class P, class Exec>
void filter_gradient_by_slices(Exec& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
                               const TensorView& out_gradient, const TensorView& out) {
  constexpr int64_t kSliceValues = kSliceBytes / sizeof(T);
  const ListSegments segments{geometry.splits, geometry.num_rows, geometry.num_pairs};
  const int64_t in_channels = args.filters.shape(3);
  const int64_t out_channels = args.filters.shape(4);
  const int64_t width = geometry.num_cells() * in_channels;
  const auto slice = clamped<int64_t>(kSliceValues / (width + out_channels), 1, segments.count());
  const auto most_parts = larger<int64_t>(kSliceValues / out.size(), 1);
  const auto part_depth = larger<int64_t>(ceil_div(slice, most_parts), kPairsPerBlock);
  const int64_t num_parts = ceil_div(slice, part_depth);
  const auto cells = exec.template scratch<T>(slice * width);
  const auto gradients = exec.template scratch<T>(slice * out_channels);
  const auto parts = exec.template scratch<T>(num_parts * out.size());
  const int64_t lanes = ceil_div(in_channels, ceil_div(Exec::kSerialItems, 4));

  for (int64_t first = 0; first < segments.count(); first += slice) {
    const int64_t count = smaller(slice, segments.count() - first);
    exec.zero(cells.get(), count * width * sizeof(T));
    exec.for_each("fill_cells", count * lanes,
                  FillCells<T, P>{.geometry = geometry,
                                  .segments = segments,
                                  .first_segment = first,
                                  .features = args.features.data<T>(),
                                  .out_gradient = out_gradient.data<T>(),
                                  .in_channels = in_channels,
                                  .out_channels = out_channels,
                                  .lanes = lanes,
                                  .cells = cells.get(),
                                  .gradients = gradients.get()},
                  5000);
    MatrixProduct<T>{.a = gradients.get(),
                     .a_row_stride = 1,
                     .a_depth_stride = out_channels,
                     .b = cells.get(),
                     .c = parts.get(),
                     .rows = out_channels,
                     .columns = width,
                     .depth = count,
                     .part_depth = part_depth,
                     .accumulate = first > 0}
        .run(exec);
  }
  sum_filter_parts(exec, parts.get(), num_parts, out);
}

template <class Exec>
void portable_filter_gradient(const Context& ctx, const ConvArgs& args,
                              const TensorView& out_gradient, const TensorView& out) {
  Exec exec(ctx);
  with_geometry(args, [&](const auto& geometry) {
    filter_gradient_by_slices(exec, args, geometry, out_gradient, out);
  });
}

}  // namespace nearfield
