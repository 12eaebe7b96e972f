#include "backends/cuda/conv/kernels.h"
#include "backends/cuda/conv/products.cuh"
#include "backends/gpu/conv/pair_responses.h"

namespace nearfield::gpu {

template <bool kWideChunks>
void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out) {
  if (args.features.dtype() == float64)
    return portable_table().conv.filter_gradient(ctx, args, out_gradient, out);
  Executor exec(ctx);
  with_gradient_tile(exec, args, out_gradient, kWideChunks, [&]<class Tile>(Tile, const auto& job) {
    with_products(args, [&]<class Products>(Products) {
      launch_gradient<Tile, Products>(exec, job, out.data<float>());
    });
  });
}

template void tuned_filter_gradient<false>(const Context&, const ConvArgs&, const TensorView&,
                                           const TensorView&);
template void tuned_filter_gradient<true>(const Context&, const ConvArgs&, const TensorView&,
                                          const TensorView&);

void tuned_pair_responses(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                          const TensorView& out) {
  pair_responses_by<MmaProducts<true>>(ctx, args, out_gradient, out);
}

}  // namespace nearfield::gpu
