#include "backends/cuda/conv/kept_cells.cuh"
#include "backends/cuda/conv/kernels.h"
#include "backends/cuda/conv/products.cuh"
#include "backends/gpu/conv/convolve.h"

namespace nearfield::gpu {
namespace {

using WideTile = Tile<32, 24, 2, 12, 1>;

/// With a gradient, the first strips take as many outputs at a time as that has room for.
struct LaunchKeeping {
  KeptGradient* gradient;

  template <class Tile, class Products>
  void launch(Executor& exec, FusedConv conv, unsigned groups) const {
    if (gradient == nullptr || conv.first_strip > 0)
      return LaunchOnce{}.launch<Tile, Products>(exec, conv, groups);
    static_assert(KeptGradient::kMostWaves <= Tile::kWarps);
    const KeptCells& kept = gradient->cells();
    for (int32_t left = conv.outputs.size; left > 0; left -= conv.outputs.size) {
      conv.outputs.size = static_cast<int32_t>(smaller<int64_t>(left, kept.capacity));
      gradient->add(launch_tiles<Tile, Products>(exec, conv, groups, kept));
      conv.outputs.skipped += conv.outputs.size;
    }
  }
};

/// A `gradient` needs wide chunks.
void convolve(Executor& exec, const ConvArgs& args, const TensorView& out, bool wide_chunks,
              KeptGradient* gradient) {
  with_convolution(exec, args, out, [&](const auto& job) {
    with_products(args, [&]<class Products>(Products) {
      const int channels = job.operands.in_channels;
      if (job.multiplies_first()) {
        multiply_then_gather<Products>(exec, job);
      } else if (channels <= 4) {
        gather_then_multiply<Tile<4, 24, 1, 4, 5>, Products>(exec, job);
      } else if (channels <= 8) {
        gather_then_multiply<Tile<8, 16, 1, 4, 4>, Products>(exec, job);
      } else if (channels <= 16 || !wide_chunks) {
        gather_then_multiply<Tile<16, 16, 2, 8, 2>, Products>(exec, job);
      } else {
        gather_then_multiply<WideTile, Products>(exec, job, LaunchKeeping{gradient});
      }
    });
  });
}

}  // namespace

template <bool kWideChunks>
void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  if (!suits_fused(args, out)) return portable_table().continuous_conv(ctx, args, out);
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
