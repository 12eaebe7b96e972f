// Chooses a kernel for each call.

#include <optional>

#include "backends/cuda/kernels.h"
#include "backends/cuda/voxel_conv/kernels.h"
#include "backends/cuda/voxel_conv/launches.cuh"
#include "backends/cuda/voxel_conv/map_steps.cuh"

namespace nearfield::gpu {
namespace {

/// Up to this many channels, a filter's gradient is 10 to 15% faster with `mma` than with `wgmma`,
/// whose stages would be half empty.
constexpr int64_t kNarrow = 32;

/// None if the tensor cores cannot multiply this dtype.
std::optional<Factors> factors_for(TensorCores cores, DType dtype, bool allow_tf32) {
  if (dtype == float16) return Factors::float16;
  if (cores == TensorCores::sm_75 || dtype == float64) return {};
  if (dtype == bfloat16) return Factors::bfloat16;
  return allow_tf32 ? Factors::tf32 : Factors::float32;
}

template <TensorCores kCores>
void convolve(const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
  const std::optional<Factors> factors = factors_for(kCores, out.dtype(), args.allow_tf32);
  if (!factors || args.features.size() == 0) {
    return portable_table().voxel_conv.convolve(ctx, args, out);
  }
  Executor exec(ctx);
  Scratch<uint16_t> padded;
  const void* residual = args.residual ? args.residual->data() : nullptr;
  const auto addresses =
      reinterpret_cast<uintptr_t>(out.data()) | reinterpret_cast<uintptr_t>(residual);
  const ConvProblem problem{.features = unit_rows(exec, args.features, padded),
                            .table = voxel::TableView::of(*args.table),
                            .epilogue = voxel::Epilogue<float>::of(args),
                            .residual = residual,
                            .out = out.data(),
                            .out_channels = static_cast<int>(out.shape(1)),
                            .whole_units = out.shape(1) % 8 == 0 && addresses % kUnitBytes == 0};
  if (kCores == TensorCores::sm_90a && factors != Factors::float32 && problem.whole_units) {
    return convolve_by_warpgroups(exec, *factors, args.filters, problem);
  }
  convolve_by_warps(exec, *factors, args.filters, problem);
}

template <TensorCores kCores>
void filter_gradient(const Context& ctx, const VoxelFilterGradientArgs& args,
                     const TensorView& out) {
  const std::optional<Factors> factors =
      factors_for(kCores, args.features.dtype(), args.allow_tf32);
  if (!factors) return portable_table().voxel_conv.filter_gradient(ctx, args, out);
  Executor exec(ctx);
  Scratch<uint16_t> padded_features;
  Scratch<uint16_t> padded_gradients;
  const GradientProblem problem{.features = unit_rows(exec, args.features, padded_features),
                                .gradients = unit_rows(exec, args.out_gradient, padded_gradients),
                                .lists = voxel::PairsView::of(args, out.shape(0))};
  const int64_t rows = smaller(args.features.shape(0), args.out_gradient.shape(0));
  if (kCores == TensorCores::sm_90a && bytes_of(*factors) == 2 &&
      larger(out.shape(1), out.shape(2)) > kNarrow) {
    return filter_gradient_by_warpgroups(exec, *factors, problem, rows, out);
  }
  filter_gradient_by_warps(exec, *factors, problem, rows, out);
}

template <TensorCores kCores>
VoxelConvOps table_for() {
  VoxelConvOps ops = portable_voxel_conv_table();
  ops.bounding_box = tuned_bounding_box;
  ops.new_sites = tuned_new_sites;
  ops.fill_map = tuned_fill_map;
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
