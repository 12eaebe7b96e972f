#include "core/backend.h"
#include "nearfield/voxel_conv.h"
#include "ops/prepare.h"
#include "ops/voxel_conv/map_argument.h"

namespace nearfield {
namespace {

struct Pool : KernelPoolOptions, MapArgument {
  TensorView out_gradient, features, out;
};

registry::Members<Pool> after(const registry::Members<Pool>& arrays) {
  return registry::join<Pool>(
      {arrays,
       map_members<Pool>(),
       {NF_ARG(reduce, .choices = {{"max", KernelReduction::max}, {"mean", KernelReduction::mean}}),
        NF_ARG(ties, .choices = {{"first", Ties::first}, {"all", Ties::all}})}});
}

void describe_ops() {
  describe<Pool>("kernel_pool", after({NF_ARG(features)}), {"out"},
                 [](const Context& ctx, const Pool& call) {
                   return results(kernel_pool(ctx, call.features, call.map(), call));
                 });
  describe<Pool>("kernel_pool_backward",
                 after({NF_ARG(out_gradient), NF_ARG(features, .presence = Presence::optional),
                        NF_ARG(out, .presence = Presence::optional)}),
                 {"features_gradient"}, [](const Context& ctx, const Pool& call) {
                   return results(kernel_pool_backward(ctx, call.out_gradient, call.features,
                                                       call.out, call.map(), call));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace

Tensor kernel_pool(const Context& ctx, const TensorView& features, const KernelMap& kernel_map,
                   const KernelPoolOptions& options) {
  const Checker check("kernel_pool", ctx);
  MapDims dims = check_map(check, kernel_map);
  Dim channels{.name = "channels"};
  check.shape("features", features, {dims.inputs, channels});
  check.floating("features", features);
  return check.run([&] {
    Tensor out = ctx.empty({*dims.outputs, *channels}, features.dtype());
    if (out.size() == 0) return out;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    ops_for(ctx).voxel_conv.pool(
        ctx, {.features = prepare(ctx, features, out.dtype()), .map = &parts, .options = options},
        out);
    return out;
  });
}

Tensor kernel_pool_backward(const Context& ctx, const TensorView& out_gradient,
                            const TensorView& features, const TensorView& out,
                            const KernelMap& kernel_map, const KernelPoolOptions& options) {
  const Checker check("kernel_pool_backward", ctx);
  MapDims dims = check_map(check, kernel_map);
  Dim channels{.name = "channels"};
  check.shape("out_gradient", out_gradient, {dims.outputs, channels});
  check.floating("out_gradient", out_gradient);
  const bool is_max = options.reduce == KernelReduction::max;
  if (is_max) {
    check.shape("features", features, {dims.inputs, channels});
    check.same_dtype("features", features, "out_gradient", out_gradient);
    check.shape("out", out, {dims.outputs, channels});
    check.same_dtype("out", out, "out_gradient", out_gradient);
  }
  require_backward(check, kernel_map);
  return check.run([&] {
    const DType dtype = out_gradient.dtype();
    Tensor gradient = ctx.empty({*dims.inputs, *channels}, dtype);
    if (gradient.size() == 0) return gradient;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    ops_for(ctx).voxel_conv.pool_gradient(
        ctx,
        {.features = is_max ? prepare(ctx, features, dtype) : Tensor(),
         .out = is_max ? prepare(ctx, out, dtype) : Tensor(),
         .out_gradient = prepare(ctx, out_gradient, dtype),
         .map = &parts,
         .options = options},
        gradient);
    return gradient;
  });
}

}  // namespace nearfield
