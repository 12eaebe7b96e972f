#include "backends/gpu/conv/convolve.h"
#include "backends/sycl/kernel_sets.h"
#include "backends/sycl/products/continuous.h"

namespace nearfield::gpu {
namespace {

using MiddleTile = Tile<16, 16, 1, 8, 2>;
using WideTile = Tile<32, 24, 1, 12, 1>;
using JointTile = Tile<16, 16, 2, 8, 2>;

template <bool kJoint>
void convolve(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  if (!suits_fused(args, out)) return portable_table().continuous_conv(ctx, args, out);
  Executor exec(ctx);
  with_convolution(exec, args, out, [&](const auto& job) {
    const int channels = job.operands.in_channels;
    const int room = exec.most_shared_bytes();
    if (job.multiplies_first()) {
      multiply_then_gather<PlainProducts>(exec, job);
    } else if (channels <= 4) {
      gather_then_multiply<Tile<4, 16, 1, 4, 4>, PlainProducts>(exec, job);
    } else if (channels <= 8 || room < JointTile::kAllBytes) {
      gather_then_multiply<Tile<8, 16, 1, 4, 4>, PlainProducts>(exec, job);
    } else if (kJoint && args.options->allow_tf32) {
      gather_then_multiply<JointTile, JointProducts>(exec, job);
    } else if (channels <= 16 || room < WideTile::kAllBytes) {
      gather_then_multiply<MiddleTile, PlainProducts>(exec, job);
    } else {
      gather_then_multiply<WideTile, PlainProducts>(exec, job);
    }
  });
}

}  // namespace

void add_continuous_conv(OpTable& ops, bool joint) {
  ops.continuous_conv = joint ? convolve<true> : convolve<false>;
}

}  // namespace nearfield::gpu
