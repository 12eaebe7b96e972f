#include "backends/gpu/conv/pair_responses.h"
#include "backends/sycl/kernel_sets.h"
#include "backends/sycl/products/continuous.h"

namespace nearfield::gpu {
namespace {

constexpr int kWideTileBytes = 112 << 10;

template <bool kJoint>
void filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                     const TensorView& out) {
  if (args.features.dtype() == float64)
    return portable_table().conv.filter_gradient(ctx, args, out_gradient, out);
  Executor exec(ctx);
  const bool wide = exec.most_shared_bytes() >= kWideTileBytes;
  with_gradient_tile(exec, args, out_gradient, wide, [&]<class Tile>(Tile, const auto& job) {
    static_assert(Tile::kBlocksPerSm == 1 ||
                  sizeof(typename Tile::Shared) < DeviceLimits::kTunedLocalBytes);
    // The narrow tiles spend their time on gathering.
    if constexpr (kJoint && Tile::kBlocksPerSm == 1) {
      if (args.options->allow_tf32)
        return launch_gradient<Tile, JointProducts>(exec, job, out.data<float>());
    }
    launch_gradient<Tile, PlainProducts>(exec, job, out.data<float>());
  });
}

}  // namespace

void add_conv_gradients(OpTable& ops, bool joint) {
  ops.conv.filter_gradient = joint ? filter_gradient<true> : filter_gradient<false>;
  ops.conv.pair_responses = pair_responses_by<PlainProducts>;
}

}  // namespace nearfield::gpu
