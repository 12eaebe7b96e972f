#pragma once

#include <algorithm>
#include <cstdint>

#include "algorithms/conv/problem.h"
#include "algorithms/conv/spatial_order.h"
#include "backends/cpu/conv/multiply_first.h"
#include "backends/cpu/conv/scatter_first.h"
#include "backends/cpu/conv/tile.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Adds a row's sums to its output, for some of the channels.
template <class T>
void write_out(const ConvOperands<T>& operands, const Tile::Source& source, Range channels,
               T* sums) {
  const int64_t count = channels.size();
  T* out = operands.out + (int64_t{source.output} * operands.out_channels) + channels.begin;
  if (!source.opens) {
    for (int64_t c = 0; c < count; ++c) sums[c] += out[c];
  }
  if (source.closes && operands.normalizers != nullptr) {
    const T normalizer = operands.normalizers[source.output];
    for (int64_t c = 0; c < count; ++c) sums[c] /= normalizer;
  }
  std::copy_n(sums, count, out);
}

template <class T, class P>
void convolve_tiles(Executor& exec, const ConvGeometry<T, P>& geometry,
                    const ConvOperands<T>& operands, const int32_t* order,
                    const TileMethod<T>& method) {
  const int64_t num_values = ceil_div(method.num_values(), kCacheLine) * kCacheLine;
  const TileWalk<T, P> walk{geometry, order, operands.out, operands.out_channels};
  const Tasks tasks = exec.plan(geometry.num_rows, rows_per_task(geometry.num_rows),
                                affordable_workers<T>(num_values, geometry.num_pairs));
  const auto all_taps = exec.scratch<Taps<T>>(tasks.num_workers);
  const auto all_values = exec.scratch<T>(tasks.num_workers * num_values);

  tasks.run([&](int64_t begin, int64_t end, int worker) {
    Taps<T>& taps = all_taps.get()[worker];
    T* values = all_values.get() + (worker * num_values);
    walk.run({begin, end}, taps, [&](const Tile& tile) {
      const int64_t stride = method.sum(taps, tile.rows(), values);
      for (int row = 0; row < tile.num_rows; ++row) {
        write_out(operands, tile.sources[row], method.channels(), values + (row * stride));
      }
    });
  });
}

template <class T, class P>
void convolve(Executor& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
              const TensorView& out) {
  const auto normalizers = row_normalizers(exec, args, geometry);
  const auto operands = ConvOperands<T>::of(args, normalizers.get(), out);
  const auto order = spatial_order(exec, geometry);
  const ConvShape shape = ConvShape::of(args, geometry);
  if (MultiplyFirst<T>::suits(operands, shape, geometry.num_rows, geometry.num_pairs)) {
    convolve_tiles(exec, geometry, operands, order.get(), MultiplyFirst<T>(exec, operands, shape));
    return;
  }
  // A huge filter is packed and applied for some of its output channels at a time.
  const int64_t vector_bytes = int64_t{shape.num_cells} * operands.in_channels * kVectorBytes;
  const auto vectors_per_pass =
      static_cast<int>(clamped<int64_t>(kScratchBytes / vector_bytes, 1, 64));
  for (int first = 0; first < operands.out_channels;) {
    const int count = smaller(operands.out_channels - first, vectors_per_pass * kLanes<T>);
    convolve_tiles(exec, geometry, operands, order.get(),
                   ScatterFirst<T>(exec, operands, shape, first, count));
    first += count;
  }
}

inline void continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  if (!fits_a_tile(args)) {
    portable_kernels().continuous_conv(ctx, args, out);
    return;
  }
  Executor exec(ctx);
  with_geometry(args, [&](const auto& geometry) { convolve(exec, args, geometry, out); });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
