#pragma once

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

/// In spatial order, the outputs' lists lie anywhere. Each first needs its splits.
template <class T, class P>
NF_INLINE void prefetch_outputs(const ConvGeometry<T, P>& geometry, const ConvOperands<T>& operands,
                                const int32_t* order, int64_t at) {
  constexpr int64_t kListsAhead = 3;
  constexpr int64_t kSplitsAhead = 8;
  constexpr int64_t kEnough = 6 * kCacheLine;
  const int64_t out_bytes = operands.out_channels * sizeof(T);
  prefetch(operands.out + (int64_t{order[at]} * operands.out_channels), out_bytes, kEnough);
  if (at + kSplitsAhead >= geometry.num_rows) return;
  const int64_t later = order[at + kSplitsAhead];
  __builtin_prefetch(geometry.splits + later);
  __builtin_prefetch(geometry.splits + later + 1);
  if (!geometry.sparse()) __builtin_prefetch(geometry.out_points + (3 * later));
  const Range pairs = geometry.pairs_of(order[at + kListsAhead]);
  const int64_t index_bytes = geometry.indices.wide ? 8 : 4;
  prefetch(static_cast<const char*>(geometry.indices.data) + (pairs.begin * index_bytes),
           pairs.size() * index_bytes, kEnough);
  if (geometry.neighbors_importance == nullptr) return;
  prefetch(geometry.neighbors_importance + pairs.begin, pairs.size() * sizeof(T), kEnough);
}

template <class T, class P>
void convolve_tiles(Executor& exec, const ConvGeometry<T, P>& geometry,
                    const ConvOperands<T>& operands, const int32_t* order,
                    const TileMethod<T>& method) {
  const int64_t num_values = ceil_div(method.num_values(), kCacheLine) * kCacheLine;
  const auto tiles_per_task = clamped<int64_t>(geometry.num_rows / (256 * kTileRows), 1, 16);
  // Large problems may take a little memory for each pair, and so any number of threads.
  const int64_t tile_bytes = (num_values * sizeof(T)) + sizeof(Taps<T>);
  const int64_t affordable = (kScratchBytes + (4 * geometry.num_pairs)) / tile_bytes;
  const Tasks tasks = exec.plan(geometry.num_rows, tiles_per_task * kTileRows, affordable);
  const auto taps = exec.scratch<Taps<T>>(tasks.num_workers);
  const auto values = exec.scratch<T>(tasks.num_workers * num_values);

  tasks.run([&](int64_t begin, int64_t end, int worker) {
    Tile<T> tile(method, operands, geometry.sampler(), geometry.size, taps.get()[worker],
                 values.get() + (worker * num_values));
    for (int64_t at = begin; at < end; ++at) {
      prefetch_outputs(geometry, operands, order, at);
      tile.add(geometry, order[at]);
    }
    tile.flush();
  });
}

template <class T, class P>
void convolve(Executor& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
              const TensorView& out) {
  const auto normalizers = row_normalizers(exec, args, geometry);
  const auto operands = ConvOperands<T>::of(args, normalizers.get(), out);
  const auto order = spatial_order(exec, geometry);
  const ConvShape shape{.num_points = args.features.size() / operands.in_channels,
                        .num_cells = geometry.size.x * geometry.size.y * geometry.size.z,
                        .corners = Corners::of(geometry.size, geometry.sampler().nearest)};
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
  // Larger filters are mostly cells that an output does not touch, and the portable version skips.
  constexpr int64_t kMaxCells = 4096;
  const int64_t num_cells = args.filters.shape(0) * args.filters.shape(1) * args.filters.shape(2);
  if (args.filters.size() == 0 || num_cells > kMaxCells) {
    portable_kernels().continuous_conv(ctx, args, out);
    return;
  }
  Executor exec(ctx);
  with_geometry(args, [&](const auto& geometry) { convolve(exec, args, geometry, out); });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
