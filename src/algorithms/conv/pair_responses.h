#pragma once

// The pairs' responses, a slice of the rows at a time: multiply each row's gradient by every cell
// of the filter, and then a pair's features by the eight cells around it.

#include <array>
#include <cstdint>

#include "algorithms/conv/matrix_product.h"
#include "algorithms/conv/problem.h"
#include "algorithms/conv/response.h"

namespace nearfield {

/// `cells` is [rows, cells, Cin]. The kLanes items of a row share its pairs.
template <class T, class P>
struct ReadCells {
  static constexpr int64_t kLanes = 16;

  ConvGeometry<T, P> geometry;
  int64_t first_row;
  const T* features;
  int64_t in_channels;
  const T* cells;
  PairResponse<T>* out;

  NF_INLINE void operator()(int64_t item) const {
    const OutputRow<P> row = geometry.output(first_row + (item / kLanes));
    const Sampler<T> sampler = geometry.sampler();
    const T* own = cells + (item / kLanes * geometry.num_cells() * in_channels);
    for (int64_t pair = row.pairs.begin + (item % kLanes); pair < row.pairs.end; pair += kLanes) {
      const Tap<T> tap = geometry.tap(sampler, row, pair);
      if (tap.point < 0) continue;
      const T* from = features + (tap.point * in_channels);
      std::array<T, 8> corners{};
      int corner = 0;
      for_each_corner(tap.sample, geometry.size, [&](int cell, T share) {
        const Range channels{0, sampler.nearest && share == 0 ? 0 : in_channels};
        corners[corner++] = sum_in_blocks<T>(
            channels, [&](int64_t in) { return from[in] * own[(cell * in_channels) + in]; });
      });
      out[pair] = interpolate_response<T>({tap.sample.x, tap.sample.y, tap.sample.z}, geometry.size,
                                          corners);
    }
  }
};

/// The filter as [Cout, cells * Cin].
template <class T, class Exec>
Scratch<T> filter_by_output(Exec& exec, const TensorView& filters) {
  auto memory = exec.template scratch<T>(filters.size());
  const int64_t out_channels = filters.shape(-1);
  const int64_t width = filters.size() / out_channels;
  const T* from = filters.data<T>();
  T* to = memory.get();
  exec.for_each(
      "filter_by_output", filters.size(),
      [=] NF_HD(int64_t i) { to[i] = from[(i % width * out_channels) + (i / width)]; }, 4);
  return memory;
}

template <class T, class P, class Exec>
void pair_responses_by_slices(Exec& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
                              const TensorView& out_gradient, const TensorView& out) {
  const int64_t in_channels = args.filters.shape(3);
  const int64_t out_channels = args.filters.shape(4);
  const int64_t width = geometry.num_cells() * in_channels;
  const auto slice = clamped<int64_t>(kSliceBytes / sizeof(T) / width, 1, geometry.num_rows);
  const auto filter = filter_by_output<T>(exec, args.filters);
  const auto cells = exec.template scratch<T>(slice * width);

  for (int64_t first = 0; first < geometry.num_rows; first += slice) {
    const int64_t count = smaller(slice, geometry.num_rows - first);
    MatrixProduct<T>{.a = out_gradient.data<T>() + (first * out_channels),
                     .a_row_stride = out_channels,
                     .a_depth_stride = 1,
                     .b = filter.get(),
                     .c = cells.get(),
                     .rows = count,
                     .columns = width,
                     .depth = out_channels,
                     .part_depth = out_channels,
                     .accumulate = false}
        .run(exec);
    exec.for_each("read_cells", count * ReadCells<T, P>::kLanes,
                  ReadCells<T, P>{.geometry = geometry,
                                  .first_row = first,
                                  .features = args.features.data<T>(),
                                  .in_channels = in_channels,
                                  .cells = cells.get(),
                                  .out = out.data<PairResponse<T>>()},
                  1000);
  }
}

template <class Exec>
void portable_pair_responses(const Context& ctx, const ConvArgs& args,
                             const TensorView& out_gradient, const TensorView& out) {
  Exec exec(ctx);
  with_geometry(args, [&](const auto& geometry) {
    pair_responses_by_slices(exec, args, geometry, out_gradient, out);
  });
}

}  // namespace nearfield
