#pragma once

// The filter's gradient: sum a tile's features into its cells as the forward pass does, and
// multiply those by the tile's gradients.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "algorithms/conv/spatial_order.h"
#include "backends/cpu/conv/strips.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
void add_tile_to_part(const StripLayout<T>& layout, const Tile& tile, const Taps<T>& taps,
                      const T* out_gradient, T* cells, T* part) {
  T* gradients = layout.gradients_in(cells);
  layout.copy_gradients(tile, taps, out_gradient, gradients);
  for (const Slice& slice : layout.slices) {
    const ScatterSource<T> source = layout.source(slice);
    const Scatter<T> scatter = scatter_for(source, slice.width);
    const int64_t num_strips = layout.num_strips(slice);
    for (int row = 0; row < tile.num_rows; ++row) {
      T* own = cells + (row * layout.row_stride);
      std::fill_n(own, num_strips * kStripWidth<T>, 0);
      scatter(source, taps, tile.taps[row], own);
    }
    for (int64_t strip = 0; strip < num_strips; ++strip, part += layout.strip_size()) {
      StripProduct<T>{.left = gradients,
                      .left_row_stride = 1,
                      .left_step_stride = layout.even_out,
                      .right = cells + (strip * kStripWidth<T>),
                      .right_stride = layout.row_stride,
                      .sums = part,
                      .sums_stride = kStripWidth<T>,
                      .steps = tile.num_rows}
          .template run<true>(layout.even_out);
    }
  }
}

/// Adds the parts in their order, and writes the total in the filter's own layout.
template <class T>
void add_up_parts(Executor& exec, const StripLayout<T>& layout, T* parts, int64_t num_parts,
                  T* out) {
  const int64_t size = layout.filter_size();
  exec.for_blocks(size, 1 << 12, [&](int64_t begin, int64_t end, int) {
    for (int64_t part = 1; part < num_parts; ++part) {
      for (int64_t i = begin; i < end; ++i) parts[i] += parts[(part * size) + i];
    }
  });
  const int64_t cell_size = layout.in_channels * layout.out_channels;
  const auto unpack = [&](int64_t packed, int64_t plain) {
    for (int64_t c = 0; c < layout.out_channels; ++c)
      out[plain + c] = parts[packed + (c * kStripWidth<T>)];
  };
  exec.for_each(
      "unpack_filter", layout.shape.num_cells,
      [&](int64_t cell) { layout.for_each_input(cell, unpack); }, cell_size);
}

template <class T, class P>
void sum_filter_gradient(Executor& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
                         const T* out_gradient, T* out) {
  // Each part of the rows has a gradient of its own. How many there are depends on sizes alone, and
  // is a power of two so that threads share them evenly.
  constexpr int64_t kPartsBytes = 96 << 20;
  constexpr int64_t kLeastPartRows = 512;
  const StripLayout<T> layout(args, ConvShape::of(args, geometry));
  const int64_t size = layout.filter_size();
  const auto fitting =
      smaller<int64_t>(geometry.num_rows / kLeastPartRows, kPartsBytes / (size * sizeof(T)));
  const int64_t part_rows =
      ceil_div(geometry.num_rows, std::bit_floor<uint64_t>(clamped<int64_t>(fitting, 1, 64)));
  const int64_t num_parts = ceil_div(geometry.num_rows, part_rows);

  const auto order = spatial_order(exec, geometry);
  const TileWalk<T, P> walk{geometry, order.get(), out_gradient, layout.out_channels};
  const Tasks tasks = exec.plan(geometry.num_rows, part_rows,
                                affordable_workers<T>(layout.tile_size(), geometry.num_pairs));
  const auto parts = exec.scratch<T>(num_parts * size);
  const auto all_taps = exec.scratch<Taps<T>>(tasks.num_workers);
  const auto values = exec.scratch<T>(tasks.num_workers * layout.tile_size());
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    T* part = parts.get() + (begin / part_rows * size);
    std::fill_n(part, size, 0);
    Taps<T>& taps = all_taps.get()[worker];
    T* cells = values.get() + (worker * layout.tile_size());
    walk.run({begin, end}, taps, [&](const Tile& tile) {
      add_tile_to_part(layout, tile, taps, out_gradient, cells, part);
    });
  });
  add_up_parts(exec, layout, parts.get(), num_parts, out);
}

inline void filter_gradient(const Context& ctx, const ConvArgs& args,
                            const TensorView& out_gradient, const TensorView& out) {
  if (!fits_a_tile(args)) {
    portable_conv_kernels().filter_gradient(ctx, args, out_gradient, out);
    return;
  }
  Executor exec(ctx);
  with_geometry(args, [&]<class T, class P>(const ConvGeometry<T, P>& geometry) {
    sum_filter_gradient(exec, args, geometry, out_gradient.data<T>(), out.data<T>());
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
