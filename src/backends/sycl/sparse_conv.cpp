#include "backends/gpu/kernels.h"
#include "backends/sycl/kernel_sets.h"
#include "backends/sycl/products/sparse.h"

namespace nearfield::gpu {
namespace {

/// Calls `work.template operator()<Products, kFactors>()`. Plain products have no use for TF32.
template <bool kJoint, class Work>
void with_products(DType dtype, bool allow_tf32, Work work) {
  with_factors(factors_of(dtype, kJoint && allow_tf32), [&]<Factors kFactors>() {
    if constexpr (kJoint || kFactors != Factors::tf32)
      work.template operator()<StagedProducts<kJoint && kFactors != Factors::float32>, kFactors>();
  });
}

template <bool kJoint>
void convolve(const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
  if (out.dtype() == float64 || args.features.size() == 0)
    return portable_table().voxel_conv.convolve(ctx, args, out);
  Executor exec(ctx);
  Scratch<uint16_t> padded;
  const auto problem = ConvProblem::of(exec, args, out, padded);
  with_products<kJoint>(out.dtype(), args.allow_tf32, [&]<class Products, Factors kFactors>() {
    convolve_by_warps<Products, kFactors>(exec, args.filters, problem);
  });
}

template <bool kJoint>
void filter_gradient(const Context& ctx, const VoxelFilterGradientArgs& args,
                     const TensorView& out) {
  const DType dtype = args.features.dtype();
  if (dtype == float64) return portable_table().voxel_conv.filter_gradient(ctx, args, out);
  Executor exec(ctx);
  Scratch<uint16_t> padded[2];
  const auto problem = GradientProblem::of(exec, args, out, padded);
  with_products<kJoint>(dtype, args.allow_tf32, [&]<class Products, Factors kFactors>() {
    filter_gradient_by_warps<Products, kFactors>(exec, problem, out);
  });
}

}  // namespace

void add_sparse_conv(OpTable& ops, bool joint) {
  ops.voxel_conv.convolve = joint ? convolve<true> : convolve<false>;
  ops.voxel_conv.filter_gradient = joint ? filter_gradient<true> : filter_gradient<false>;
}

}  // namespace nearfield::gpu
