#pragma once

// The two ways to convolve. Each back end chooses the tiles and products.

#include "backends/gpu/conv/fused.h"
#include "backends/gpu/conv/pair_setup.h"
#include "backends/gpu/conv/responses.h"
#include "backends/gpu/kernels.h"

namespace nearfield::gpu {

/// The most scratch memory that does not grow with the pairs.
inline constexpr int64_t kFixedScratchBytes = 32 << 20;

/// Devices agree within 1e-5 of a result's largest value. With fewer values than this, all of them
/// may have cancelled to a tenth of their terms, and the 21 bits of tensor cores are then too few.
inline constexpr int64_t kFewValues = 32;

template <class P>
struct Convolution {
  const ConvArgs& args;
  ConvGeometry<float, P> geometry;
  ConvOperands<float> operands;

  [[nodiscard]] bool nearest() const {
    return geometry.interpolation == Interpolation::nearest_neighbor;
  }
  [[nodiscard]] int num_cells() const { return static_cast<int>(args.num_cells()); }
  [[nodiscard]] int num_points() const { return static_cast<int>(args.num_points); }
  [[nodiscard]] int response_strips() const {
    return static_cast<int>(ceil_div(num_cells(), kSlabQuads));
  }
  [[nodiscard]] int64_t num_responses() const {
    return int64_t{num_points()} * response_strips() * kSlabQuads;
  }

  [[nodiscard]] bool multiplies_first() const {
    // Of the 32 bytes that a pair may take, the order needs up to 4.
    const int64_t max_responses =
        (kFixedScratchBytes + (28 * geometry.num_pairs)) / int64_t{sizeof(float4)};
    return operands.out_channels <= 4 && operands.in_channels > 8 &&
           num_responses() <= max_responses;
  }
};

/// Packs the filter for `num_strips` strips from `conv.first_strip` on.
template <class Tile, class Products>
void pack_filter(Executor& exec, const FusedConv& conv, Slab* slabs, int64_t num_strips) {
  using Shape = Chunk<Tile::kChannels>;
  const ConvOperands<float> operands = conv.operands;
  const Chunking chunking = conv.chunking;
  const int first_channel = conv.first_strip * kSlabWidth;
  pack_slabs(exec, slabs, num_strips, int64_t{conv.num_chunks} * Tile::kSlabs,
             Products::kRowMajorSlabs, [=] NF_HD(int64_t depth, int64_t column) {
               const Shape chunk = Shape::at(chunking, static_cast<int>(depth / Shape::kSize));
               const int64_t row =
                   chunk.filter_row(static_cast<int>(depth % Shape::kSize), operands.in_channels);
               const int64_t out = first_channel + column;
               const bool exists = row >= 0 && out < operands.out_channels;
               return exists ? operands.filters[(row * operands.out_channels) + out] : 0.0F;
             });
}

template <class Tile>
int64_t blocks_in_wave(const Executor& exec) {
  return int64_t{Tile::kBlocksPerSm} * exec.processors();
}

/// Returns the number of rows in all tiles, empty ones included.
template <class Tile, class Products, class Keeper>
int64_t launch_tiles(Executor& exec, FusedConv conv, unsigned groups, const Keeper& keeper) {
  // Whole waves of blocks.
  const int64_t num_tiles = ceil_div(conv.outputs.size, Tile::kRows);
  const int64_t wave = blocks_in_wave<Tile>(exec);
  const auto blocks =
      static_cast<unsigned>(smaller(num_tiles, wave * ceil_div(num_tiles, wave * Tile::kWarps)));
  conv.num_rounds = static_cast<int>(ceil_div(num_tiles, blocks));
  const double steps = conv.num_rounds * Tile::kRows * conv.num_chunks *
                       row_steps<Tile::kChannels>(conv.outputs, Tile::kMaxStrips * kSlabWidth);
  exec.launch("fused_conv", kernel<fused_conv_kernel<Tile, Products, Keeper>>(),
              {{blocks, groups}, Tile::kThreads, Tile::kSharedBytes, steps}, conv, keeper);
  return int64_t{conv.num_rounds} * blocks * Tile::kRows;
}

struct LaunchOnce {
  template <class Tile, class Products>
  void launch(Executor& exec, const FusedConv& conv, unsigned groups) const {
    launch_tiles<Tile, Products>(exec, conv, groups, NoKeeper{});
  }
};

/// Launches the fused kernel for all output channels, as many at a time as `max_strips` hold.
template <class Tile, class Products, class Launcher>
void launch_fused(Executor& exec, FusedConv conv, int64_t max_strips, Launcher launcher) {
  const auto slabs = exec.scratch<Slab>(max_strips * conv.num_chunks * Tile::kSlabs);
  conv.slabs = slabs.get();

  for (const int64_t end = ceil_div(conv.operands.out_channels, kSlabWidth);
       conv.first_strip < end;) {
    // A strip of zeros costs less than gathering the cells once more for the third of three.
    const int64_t wanted = end - conv.first_strip;
    const int64_t left = smaller(wanted == 3 && Tile::kMaxStrips == 4 ? 4 : wanted, max_strips);
    conv.panel_width = left >= Tile::kWidth ? Tile::kWidth : 1;
    conv.num_panels = left >= 2 * conv.panel_width ? 2 : 1;
    const int block_strips = conv.num_panels * conv.panel_width;
    const auto groups = static_cast<unsigned>(left / block_strips);
    pack_filter<Tile, Products>(exec, conv, slabs.get(), int64_t{groups} * block_strips);
    launcher.template launch<Tile, Products>(exec, conv, groups);
    conv.first_strip += static_cast<int>(groups) * block_strips;
  }
}

template <class Tile, class Products, class P, class Launcher = LaunchOnce>
void gather_then_multiply(Executor& exec, const Convolution<P>& job, Launcher launcher = {}) {
  using Shape = Chunk<Tile::kChannels>;
  const auto& [args, geometry, operands] = job;
  const Chunking chunking = Chunking::of(geometry.size);
  const int num_chunks = Shape::count(chunking, operands.in_channels);
  const int64_t strip_bytes = int64_t{num_chunks} * Tile::kSlabs * int64_t{sizeof(Slab)};
  const int64_t max_strips = clamped<int64_t>(kFixedScratchBytes / strip_bytes, 1,
                                              ceil_div(operands.out_channels, kSlabWidth) + 1);
  const auto taps = StoredTaps::of(exec, args, geometry, max_strips * strip_bytes);
  const auto order = output_order(exec, geometry, args.features.nbytes());
  launch_fused<Tile, Products>(
      exec,
      {.taps = taps.view(),
       .outputs = {order.get(), geometry.num_rows, geometry.splits, geometry.num_pairs},
       .operands = operands,
       .aligned = rows_are_aligned(operands.features, operands.in_channels,
                                   CellGatherer<Tile::kChannels, Products>::kLoaded),
       .chunking = chunking,
       .num_chunks = num_chunks},
      max_strips, launcher);
}

template <class Products, class P>
void multiply_then_gather(Executor& exec, const Convolution<P>& job) {
  const ConvOperands<float> operands = job.operands;
  const int cells = job.num_cells();
  const int num_strips = job.response_strips();
  const auto num_slabs = static_cast<int>(ceil_div(operands.in_channels, kSlabDepth));
  const auto slabs = exec.scratch<Slab>(int64_t{num_strips} * num_slabs);
  pack_slabs(
      exec, slabs.get(), num_strips, num_slabs, Products::kRowMajorSlabs,
      [=] NF_HD(int64_t in, int64_t column) {
        const int64_t cell = column / 4;
        const int64_t out = column % 4;
        const bool exists =
            cell < cells && in < operands.in_channels && out < operands.out_channels;
        return exists
                   ? operands.filters[((cell * operands.in_channels + in) * operands.out_channels) +
                                      out]
                   : 0.0F;
      });

  const auto responses = exec.scratch<float4>(job.num_responses());
  const auto multiply = rows_are_aligned(operands.features, operands.in_channels, 4)
                            ? kernel<responses_kernel<Products, true>>()
                            : kernel<responses_kernel<Products, false>>();
  const int64_t warps = ceil_div(job.num_points(), Products::kMostRows) * num_strips;
  exec.launch("responses", multiply,
              {blocks_for(warps, kResponseWarps), kResponseWarps * kWarpSize},
              Responses{.features = operands.features,
                        .num_points = job.num_points(),
                        .channels = operands.in_channels,
                        .slabs = slabs.get(),
                        .num_slabs = num_slabs,
                        .num_strips = num_strips,
                        .out = responses.get()});
  const auto order =
      output_order(exec, job.geometry, job.num_responses() * int64_t{sizeof(float4)});
  exec.launch("sum_responses",
              job.nearest() ? kernel<sum_responses_kernel<P, true>>()
                            : kernel<sum_responses_kernel<P, false>>(),
              row_lanes_shape(job.geometry.num_rows, kSumLanes), job.geometry, operands,
              order.get(), responses.get(), num_strips * kSlabQuads);
}

/// Whether these kernels take the call.
inline bool suits_fused(const ConvArgs& args, const TensorView& out) {
  return args.features.dtype() == float32 && (out.size() >= kFewValues || args.options->allow_tf32);
}

/// Calls `run(job)` with the Convolution of the points' type.
template <class Run>
void with_convolution(Executor& exec, const ConvArgs& args, const TensorView& out, Run run) {
  const auto run_at = [&]<class P>(P) {
    const auto geometry = ConvGeometry<float, P>::of(args);
    const auto normalizers = row_normalizers(exec, args, geometry);
    run(Convolution<P>{args, geometry, ConvOperands<float>::of(args, normalizers.get(), out)});
  };
  args.points.dtype() == float64 ? run_at(double{}) : run_at(float{});
}

}  // namespace nearfield::gpu
