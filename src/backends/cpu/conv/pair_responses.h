#pragma once

// The pairs' responses: multiply a tile's gradients by every cell of the filter, and then each
// pair's features by the cells at its corners. It is the forward pass in reverse.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "algorithms/conv/response.h"
#include "algorithms/conv/spatial_order.h"
#include "backends/cpu/conv/strips.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Adds to each corner's `share` the product of its cell with one slice of the pair's features.
template <class T, int kWidth = ConvPlan<T>::kMaxWidth>
void multiply_corners(const ScatterSource<T>& shared, int width, Taps<T>& taps, Range range,
                      const T* cells) {
  if constexpr (kWidth > 1) {
    if (width < kWidth) {
      multiply_corners<T, kWidth / 2>(shared, width, taps, range, cells);
      return;
    }
  }
  using Row = Channels<T, kWidth>;
  const ScatterSource<T> source = shared;  // a copy, which no store can change
  std::array<LaneInt<T>, kWidth> keep;
  for (int c = 0; c < kWidth; ++c) keep[c] = c < source.count ? -1 : 0;

  for (int64_t i = range.begin; i < range.end; ++i) {
    source.template prefetch_point<kWidth>(taps.point[i + kPairsAhead]);
    if (taps.point[i] < 0) continue;
    const Row channels = Row::first_at(source.features + (taps.point[i] * source.in_channels),
                                       source.features_end, source.count, keep.data());
    const T* first = cells + (int64_t{taps.cell[i]} * kWidth);
    NF_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      if (!source.corners.has(corner)) continue;
      const auto products =
          channels.times(Row::at(first + (source.corners.offset(corner) * kWidth)));
      taps.share[corner][i] += sum_of_lanes<T, Row::kPartLanes>(products);
    }
  }
}

/// Leaves in `taps.share` the response of each corner.
template <class T>
void respond_at_corners(const StripLayout<T>& layout, const Tile& tile, Taps<T>& taps,
                        const T* out_gradient, const T* filter, T* cells) {
  T* gradients = layout.gradients_in(cells);
  layout.copy_gradients(tile, taps, out_gradient, gradients);
  for (auto& shares : taps.share) std::fill_n(shares.data(), tile.num_taps, 0);
  for (const Slice& slice : layout.slices) {
    for (int64_t strip = 0; strip < layout.num_strips(slice); ++strip) {
      StripProduct<T>{.left = gradients,
                      .left_row_stride = layout.even_out,
                      .left_step_stride = 1,
                      .right = filter,
                      .right_stride = kStripWidth<T>,
                      .sums = cells + (strip * kStripWidth<T>),
                      .sums_stride = layout.row_stride,
                      .steps = layout.out_channels}
          .template run<false>(ceil_div(tile.num_rows, 2) * 2);
      filter += layout.strip_size();
    }
    const ScatterSource<T> source = layout.source(slice);
    for (int row = 0; row < tile.num_rows; ++row) {
      multiply_corners(source, slice.width, taps, tile.taps[row],
                       cells + (row * layout.row_stride));
    }
  }
}

template <class T, class P>
void write_responses(const ConvGeometry<T, P>& geometry, const Tile& tile, const Taps<T>& taps,
                     PairResponse<T>* out) {
  const bool nearest = geometry.interpolation == Interpolation::nearest_neighbor;
  for (int row = 0; row < tile.num_rows; ++row) {
    const Tile::Source& source = tile.sources[row];
    const OutputRow<P> output = geometry.output(source.output);
    int64_t next = tile.taps[row].begin;
    for (int64_t pair = source.pairs.begin; pair < source.pairs.end; ++pair) {
      if (geometry.point_of(output, pair) < 0) continue;  // it has no tap
      const int64_t i = next++;
      if (taps.point[i] < 0) continue;
      std::array<T, 8> corners;
      for (int corner = 0; corner < 8; ++corner) corners[corner] = taps.share[corner][i];
      out[pair] = nearest ? PairResponse<T>{0, 0, 0, corners[0]}
                          : interpolate_response<T>({taps.x[i], taps.y[i], taps.z[i]},
                                                    geometry.size, corners);
    }
  }
}

template <class T>
Scratch<T> pack_strips(Executor& exec, const StripLayout<T>& layout, const T* filters) {
  auto memory = exec.scratch<T>(layout.filter_size());
  T* strips = memory.get();
  std::fill_n(strips, layout.filter_size(), 0);
  const auto pack = [&](int64_t packed, int64_t plain) {
    for (int64_t c = 0; c < layout.out_channels; ++c)
      strips[packed + (c * kStripWidth<T>)] = filters[plain + c];
  };
  exec.for_each(
      "pack_strips", layout.shape.num_cells,
      [&](int64_t cell) { layout.for_each_input(cell, pack); },
      layout.in_channels * layout.out_channels);
  return memory;
}

template <class T, class P>
void respond(Executor& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
             const T* out_gradient, PairResponse<T>* out) {
  const StripLayout<T> layout(args, ConvShape::of(args, geometry));
  const auto filter = pack_strips(exec, layout, args.filters.data<T>());
  const auto order = spatial_order(exec, geometry);
  const TileWalk<T, P> walk{geometry, order.get(), out_gradient, layout.out_channels};
  const Tasks tasks = exec.plan(geometry.num_rows, rows_per_task(geometry.num_rows),
                                affordable_workers<T>(layout.tile_size(), geometry.num_pairs));
  const auto all_taps = exec.scratch<Taps<T>>(tasks.num_workers);
  const auto values = exec.scratch<T>(tasks.num_workers * layout.tile_size());
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    Taps<T>& taps = all_taps.get()[worker];
    T* cells = values.get() + (worker * layout.tile_size());
    walk.run({begin, end}, taps, [&](const Tile& tile) {
      respond_at_corners(layout, tile, taps, out_gradient, filter.get(), cells);
      write_responses(geometry, tile, taps, out);
    });
  });
}

inline void pair_responses(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out) {
  if (!fits_a_tile(args)) {
    portable_conv_kernels().pair_responses(ctx, args, out_gradient, out);
    return;
  }
  Executor exec(ctx);
  with_geometry(args, [&]<class T, class P>(const ConvGeometry<T, P>& geometry) {
    respond(exec, args, geometry, out_gradient.data<T>(), out.data<PairResponse<T>>());
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
