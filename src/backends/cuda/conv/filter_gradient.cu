#include "backends/cuda/conv/filter_gradient.cuh"

#include "backends/cuda/conv/pair_setup.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {
namespace {

template <class Tile>
void launch_gradient(Executor& exec, FusedGradient job, bool allow_tf32, float* out) {
  using Shape = Chunk<Tile::kChannels>;
  job.aligned = rows_are_aligned(job.features, job.in_channels, Shape::kLaneChannels);
  job.num_panels = static_cast<int>(ceil_div(job.out_channels, Tile::kOuts));
  const int all_jobs = Shape::count(job.chunking, job.in_channels) * job.num_panels;
  const int wave = Tile::kBlocksPerSm * exec.attribute(cudaDevAttrMultiProcessorCount);
  const int64_t num_tiles = ceil_div(job.outputs.size, Tile::kRows);
  const auto parts = exec.scratch<float4>(int64_t{wave} * Tile::kSums * Tile::kThreads);
  job.parts = parts.get();
  // Each launch is one wave, in which the blocks of a job share the outputs.
  for (job.first_job = 0; job.first_job < all_jobs;) {
    const int left = all_jobs - job.first_job;
    const int shares = left <= wave / 8 ? wave / left : static_cast<int>(ceil_div(wave, left));
    const auto num_parts = static_cast<int>(smaller<int64_t>(shares, num_tiles));
    const int num_jobs = smaller(left, wave / num_parts);
    job.num_rounds = static_cast<int>(ceil_div(num_tiles, num_parts));
    exec.launch(
        "filter_gradient",
        allow_tf32 ? filter_gradient_kernel<Tile, false> : filter_gradient_kernel<Tile, true>,
        {{static_cast<unsigned>(num_parts), static_cast<unsigned>(num_jobs)},
         Tile::kThreads,
         sizeof(typename Tile::Shared)},
        job);
    sum_parts<Tile>(exec, job, num_jobs, num_parts, out);
    job.first_job += num_jobs;
  }
}

template <class P>
void filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                     const TensorView& out, bool wide_chunks) {
  Executor exec(ctx);
  const auto geometry = ConvGeometry<float, P>::of(args);
  const auto taps = StoredTaps::of(exec, args, geometry);
  const auto order = output_order(exec, geometry, args.features.nbytes());
  const FusedGradient job{
      .taps = taps.view(),
      .outputs = {order.get(), geometry.num_rows, geometry.splits, geometry.num_pairs},
      .features = args.features.data<float>(),
      .out_gradient = out_gradient.data<float>(),
      .in_channels = static_cast<int>(args.filters.shape(3)),
      .out_channels = static_cast<int>(args.filters.shape(4)),
      .chunking = Chunking::of(geometry.size)};
  const auto launch = [&]<class Tile>(Tile) {
    launch_gradient<Tile>(exec, job, args.options->allow_tf32, out.data<float>());
  };
  const auto jobs = [&](int channels, int outs) {
    return ceil_div(job.in_channels, channels) * ceil_div(job.out_channels, outs);
  };
  if (job.in_channels <= 4 && job.out_channels <= 32) {
    launch(GradientTile<4, 32, 32, 8, 2>{});
  } else if (job.in_channels <= 4) {
    launch(GradientTile<4, 64, 32, 8, 2>{});
  } else if (!wide_chunks || jobs(8, 32) == 1) {
    launch(GradientTile<8, 32, 16, 8, 2>{});
  } else if (4 * jobs(8, 64) < 5 * jobs(16, 32)) {  // by their times for one job
    launch(GradientTile<8, 64, 32, 16, 1>{});
  } else {
    launch(GradientTile<16, 32, 32, 16, 1>{});
  }
}

}  // namespace

template <bool kWideChunks>
void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out) {
  if (args.features.dtype() == float64) {
    portable_table().conv.filter_gradient(ctx, args, out_gradient, out);
  } else if (args.points.dtype() == float64) {
    filter_gradient<double>(ctx, args, out_gradient, out, kWideChunks);
  } else {
    filter_gradient<float>(ctx, args, out_gradient, out, kWideChunks);
  }
}

template void tuned_filter_gradient<false>(const Context&, const ConvArgs&, const TensorView&,
                                           const TensorView&);
template void tuned_filter_gradient<true>(const Context&, const ConvArgs&, const TensorView&,
                                          const TensorView&);

}  // namespace nearfield::gpu
