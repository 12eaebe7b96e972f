// Chooses a kernel for each call.

#include "backends/cuda/voxel_conv/kernels.h"
#include "backends/cuda/voxel_conv/launches.cuh"
#include "backends/cuda/voxel_conv/panels.cuh"
#include "backends/cuda/voxel_conv/slot_sums.cuh"
#include "backends/gpu/kernels.h"

namespace nearfield::gpu {
namespace {

/// Up to this many channels, a filter's gradient is 10 to 15% faster with `mma` than with `wgmma`,
/// whose stages would be half empty.
constexpr int64_t kNarrow = 32;

struct MmaProducts {
  template <Factors kFactors, int kGroups>
  using SlotSums = MmaSlotSums<kFactors, kGroups>;
  template <Factors kFactors>
  using NarrowSums = PanelSums<kFactors>;
  template <Factors kFactors, int kPitch>
  using WideSums = StagedPanelSums<kFactors, kPitch>;
  template <int kCount>
  using Copies = AsyncCopies;

  static constexpr int kStepsPerSum = 256;  // each is summed apart

  /// A quad's four pairs meet no bank twice.
  static constexpr int stage_padding(Factors /*factors*/) { return 32; }

  /// Within the 64 KB of sm_75.
  static constexpr int stages(Factors factors) { return bytes_of(factors) == 2 ? 6 : 4; }
};

bool can_multiply(TensorCores cores, DType dtype) {
  return dtype == float16 || (cores != TensorCores::sm_75 && dtype != float64);
}

template <TensorCores kCores>
void convolve(const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
  if (!can_multiply(kCores, out.dtype()) || args.features.size() == 0) {
    return portable_table().voxel_conv.convolve(ctx, args, out);
  }
  Executor exec(ctx);
  Scratch<uint16_t> padded;
  const auto problem = ConvProblem::of(exec, args, out, padded);
  const Factors factors = factors_of(out.dtype(), args.allow_tf32);
  if (kCores == TensorCores::sm_90a && factors != Factors::float32 && problem.whole_units) {
    return convolve_by_warpgroups(exec, factors, args.filters, problem);
  }
  with_factors(factors, [&]<Factors kFactors>() {
    convolve_by_warps<MmaProducts, kFactors>(exec, args.filters, problem);
  });
}

template <TensorCores kCores>
void filter_gradient(const Context& ctx, const VoxelFilterGradientArgs& args,
                     const TensorView& out) {
  if (!can_multiply(kCores, args.features.dtype()))
    return portable_table().voxel_conv.filter_gradient(ctx, args, out);
  Executor exec(ctx);
  Scratch<uint16_t> padded[2];
  const auto problem = GradientProblem::of(exec, args, out, padded);
  const Factors factors = factors_of(args.features.dtype(), args.allow_tf32);
  if (kCores == TensorCores::sm_90a && bytes_of(factors) == 2 &&
      larger(out.shape(1), out.shape(2)) > kNarrow) {
    return filter_gradient_by_warpgroups(exec, factors, problem, out);
  }
  with_factors(factors, [&]<Factors kFactors>() {
    filter_gradient_by_warps<MmaProducts, kFactors>(exec, problem, out);
  });
}

template <TensorCores kCores>
VoxelConvOps table_for() {
  VoxelConvOps ops = shared_table().voxel_conv;
  ops.convolve = convolve<kCores>;
  ops.filter_gradient = filter_gradient<kCores>;
  return ops;
}

}  // namespace

VoxelConvOps tuned_voxel_conv_table(TensorCores cores) {
  if (cores == TensorCores::sm_75) return table_for<TensorCores::sm_75>();
  if (cores == TensorCores::sm_80) return table_for<TensorCores::sm_80>();
  return table_for<TensorCores::sm_90a>();
}

}  // namespace nearfield::gpu
