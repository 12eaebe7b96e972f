// Chooses between the two ways to convolve, and launches their kernels.

#include "backends/cuda/conv/fused.cuh"
#include "backends/cuda/conv/pair_setup.cuh"
#include "backends/cuda/conv/responses.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {
namespace {

/// The most scratch memory that does not grow with the pairs.
constexpr int64_t kFixedScratchBytes = 32 << 20;

/// Devices agree within 1e-5 of a result's largest value. With fewer values than this, all of them
/// may have cancelled to a tenth of their terms, and the 21 bits of tensor cores are then too few.
constexpr int64_t kFewValues = 32;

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
};

/// Packs the filter for `num_strips` strips from `conv.first_strip` on.
template <class Tile>
void pack_filter(Executor& exec, const FusedConv& conv, Slab* slabs, int64_t num_strips) {
  using Shape = Chunk<Tile::kChannels>;
  const ConvOperands<float> operands = conv.operands;
  const Chunking chunking = conv.chunking;
  const int first_channel = conv.first_strip * kSlabWidth;
  pack_slabs(exec, slabs, num_strips, int64_t{conv.num_chunks} * Tile::kSlabs,
             [=] NF_HD(int64_t depth, int64_t column) {
               const Shape chunk = Shape::at(chunking, static_cast<int>(depth / Shape::kSize));
               const int64_t row =
                   chunk.filter_row(static_cast<int>(depth % Shape::kSize), operands.in_channels);
               const int64_t out = first_channel + column;
               const bool exists = row >= 0 && out < operands.out_channels;
               return exists ? operands.filters[(row * operands.out_channels) + out] : 0.0F;
             });
}

using WideTile = Tile<32, 24, 2, 12, 1>;

template <class Tile>
int64_t blocks_in_wave(const Executor& exec) {
  return int64_t{Tile::kBlocksPerSm} * exec.attribute(cudaDevAttrMultiProcessorCount);
}

/// Returns the number of rows in all tiles, empty ones included.
template <class Tile, bool kKeepsCells>
int64_t launch_tiles(Executor& exec, FusedConv conv, unsigned groups, bool allow_tf32) {
  // Whole waves of blocks.
  const int64_t num_tiles = ceil_div(conv.outputs.size, Tile::kRows);
  const int64_t wave = blocks_in_wave<Tile>(exec);
  const auto blocks =
      static_cast<unsigned>(smaller(num_tiles, wave * ceil_div(num_tiles, wave * Tile::kWarps)));
  conv.num_rounds = static_cast<int>(ceil_div(num_tiles, blocks));
  exec.launch("fused_conv",
              allow_tf32 ? fused_conv_kernel<Tile, false, kKeepsCells>
                         : fused_conv_kernel<Tile, true, kKeepsCells>,
              {{blocks, groups}, Tile::kThreads, Tile::kSharedBytes}, conv);
  return int64_t{conv.num_rounds} * blocks * Tile::kRows;
}

/// Takes as many outputs at a time as the gradient has room for.
void launch_keeping(Executor& exec, FusedConv conv, unsigned groups, bool allow_tf32,
                    KeptGradient& gradient) {
  static_assert(KeptGradient::kMostWaves <= WideTile::kWarps);
  conv.kept = gradient.cells();
  for (int32_t left = conv.outputs.size; left > 0; left -= conv.outputs.size) {
    conv.outputs.size = static_cast<int32_t>(smaller<int64_t>(left, conv.kept.capacity));
    gradient.add(launch_tiles<WideTile, true>(exec, conv, groups, allow_tf32));
    conv.outputs.skipped += conv.outputs.size;
  }
}

/// Launches the fused kernel for all output channels, as many at a time as `max_strips` hold.
template <class Tile>
void launch_fused(Executor& exec, FusedConv conv, int64_t max_strips, bool allow_tf32,
                  KeptGradient* gradient) {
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
    pack_filter<Tile>(exec, conv, slabs.get(), int64_t{groups} * block_strips);
    if (gradient != nullptr && conv.first_strip == 0) {
      launch_keeping(exec, conv, groups, allow_tf32, *gradient);
    } else {
      launch_tiles<Tile, false>(exec, conv, groups, allow_tf32);
    }
    conv.first_strip += static_cast<int>(groups) * block_strips;
  }
}

/// A `gradient` needs the WideTile.
template <class Tile, class P>
void gather_then_multiply(Executor& exec, const Convolution<P>& job,
                          KeptGradient* gradient = nullptr) {
  using Shape = Chunk<Tile::kChannels>;
  const auto& [args, geometry, operands] = job;
  const Chunking chunking = Chunking::of(geometry.size);
  const int num_chunks = Shape::count(chunking, operands.in_channels);
  const int64_t strip_bytes = int64_t{num_chunks} * Tile::kSlabs * int64_t{sizeof(Slab)};
  const int64_t max_strips = clamped<int64_t>(kFixedScratchBytes / strip_bytes, 1,
                                              ceil_div(operands.out_channels, kSlabWidth) + 1);
  const auto taps = StoredTaps::of(exec, args, geometry, max_strips * strip_bytes);
  const auto order = output_order(exec, geometry, args.features.nbytes());
  launch_fused<Tile>(
      exec,
      {.taps = taps.view(),
       .outputs = {order.get(), geometry.num_rows, geometry.splits, geometry.num_pairs},
       .operands = operands,
       .aligned = rows_are_aligned(operands.features, operands.in_channels, Shape::kLaneChannels),
       .chunking = chunking,
       .num_chunks = num_chunks},
      max_strips, args.options->allow_tf32, gradient);
}

template <class P>
void multiply_then_gather(Executor& exec, const Convolution<P>& job) {
  const ConvOperands<float> operands = job.operands;
  const int cells = job.num_cells();
  const int num_strips = job.response_strips();
  const auto num_slabs = static_cast<int>(ceil_div(operands.in_channels, kSlabDepth));
  const auto slabs = exec.scratch<Slab>(int64_t{num_strips} * num_slabs);
  pack_slabs(exec, slabs.get(), num_strips, num_slabs, [=] NF_HD(int64_t in, int64_t column) {
    const int64_t cell = column / 4;
    const int64_t out = column % 4;
    const bool exists = cell < cells && in < operands.in_channels && out < operands.out_channels;
    return exists ? operands
                        .filters[((cell * operands.in_channels + in) * operands.out_channels) + out]
                  : 0.0F;
  });

  const auto responses = exec.scratch<float4>(job.num_responses());
  auto* multiply =
      job.args.options->allow_tf32 ? responses_kernel<false, true> : responses_kernel<true, true>;
  if (!rows_are_aligned(operands.features, operands.in_channels, 4))
    multiply = responses_kernel<true, false>;
  const int64_t warps = ceil_div(job.num_points(), kResponseRows) * num_strips;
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
              job.nearest() ? sum_responses_kernel<P, true> : sum_responses_kernel<P, false>,
              row_lanes_shape(job.geometry.num_rows, kSumLanes), job.geometry, operands,
              order.get(), responses.get(), num_strips * kSlabQuads);
}

template <class P>
void convolve_at(Executor& exec, const ConvArgs& args, const TensorView& out, bool wide_chunks,
                 KeptGradient* gradient) {
  const auto geometry = ConvGeometry<float, P>::of(args);
  const auto normalizers = row_normalizers(exec, args, geometry);
  const Convolution<P> job{args, geometry, ConvOperands<float>::of(args, normalizers.get(), out)};
  const int channels = job.operands.in_channels;
  // Of the 32 bytes that a pair may take, the order needs up to 4.
  const int64_t max_responses =
      (kFixedScratchBytes + (28 * geometry.num_pairs)) / int64_t{sizeof(float4)};
  if (job.operands.out_channels <= 4 && channels > 8 && job.num_responses() <= max_responses) {
    multiply_then_gather(exec, job);
  } else if (channels <= 4) {
    gather_then_multiply<Tile<4, 24, 1, 4, 5>>(exec, job);
  } else if (channels <= 8) {
    gather_then_multiply<Tile<8, 16, 1, 4, 4>>(exec, job);
  } else if (channels <= 16 || !wide_chunks) {
    gather_then_multiply<Tile<16, 16, 2, 8, 2>>(exec, job);
  } else {
    gather_then_multiply<WideTile>(exec, job, gradient);
  }
}

void convolve(Executor& exec, const ConvArgs& args, const TensorView& out, bool wide_chunks,
              KeptGradient* gradient) {
  args.points.dtype() == float64 ? convolve_at<double>(exec, args, out, wide_chunks, gradient)
                                 : convolve_at<float>(exec, args, out, wide_chunks, gradient);
}

}  // namespace

template <bool kWideChunks>
void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  if (args.features.dtype() == float64 || (out.size() < kFewValues && !args.options->allow_tf32))
    return portable_table().continuous_conv(ctx, args, out);
  Executor exec(ctx);
  convolve(exec, args, out, kWideChunks, nullptr);
}

bool tuned_conv_with_filter_gradient(const Context& ctx, const ConvArgs& args,
                                     const TensorView& out, const TensorView& out_gradient,
                                     const TensorView& filter_gradient) {
  Executor exec(ctx);
  const int64_t wave_rows = blocks_in_wave<WideTile>(exec) * WideTile::kRows;
  if (args.features.dtype() == float64 || !KeptGradient::suits(args, out_gradient, wave_rows))
    return false;
  KeptGradient gradient(exec, args, out_gradient, wave_rows);
  convolve(exec, args, out, true, &gradient);
  gradient.finish(filter_gradient.data<float>());
  return true;
}

template void tuned_continuous_conv<false>(const Context&, const ConvArgs&, const TensorView&);
template void tuned_continuous_conv<true>(const Context&, const ConvArgs&, const TensorView&);

}  // namespace nearfield::gpu
