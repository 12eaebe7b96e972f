#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/voxel_conv.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/voxel_conv/map_argument.h"

namespace nearfield {
namespace {

struct Dims : MapDims {
  Dim in_channels{.name = "in_channels"}, out_channels{.name = "out_channels"};
};

Dims check_operands(const Checker& check, const TensorView& features, const TensorView& filters,
                    const KernelMap& kernel_map) {
  Dims dims{check_map(check, kernel_map)};
  check.shape("features", features, {dims.inputs, dims.in_channels});
  check.shape("filters", filters, {dims.cells, dims.in_channels, dims.out_channels});
  check.floating("features", features);
  if (filters.dtype() != compute_dtype(features.dtype())) {
    check.same_dtype("filters", filters, "features", features);
  }
  if (*dims.in_channels > kMostChannels || *dims.out_channels > kMostChannels) {
    check.fail("filters must have at most ", kMostChannels, " channels, got ", filters.shape());
  }
  return dims;
}

void check_epilogue(const Checker& check, const VoxelConvOptions& options,
                    const TensorView& features, Dims& dims) {
  for (const auto& [name, values] :
       {Argument{"mean", tensor_in(options.mean)},
        Argument{"variance", tensor_in(options.variance)},
        Argument{"scale", tensor_in(options.scale)}, Argument{"bias", tensor_in(options.bias)}}) {
    if (values == nullptr) continue;
    check.shape(name, *values, {dims.out_channels});
    check.floating(name, *values);
  }
  if (options.residual) {
    check.shape("residual", *options.residual, {dims.outputs, dims.out_channels});
    check.same_dtype("residual", *options.residual, "features", features);
  }
  for (const auto& [name, value] :
       {std::pair("epsilon", options.epsilon), {"negative_slope", options.negative_slope}}) {
    if (value < 0 || !std::isfinite(value))
      check.fail(name, " must be finite and at least 0, got ", value);
  }
}

/// Gives `args` the scale and the bias that the options amount to.
void set_scale_and_bias(const Context& ctx, VoxelConvOptions options, VoxelConvArgs& args) {
  const DType sums = compute_dtype(args.features.dtype());
  if (!options.mean && !options.variance) {
    args.scale = prepare(ctx, options.scale, sums);
    args.bias = prepare(ctx, options.bias, sums);
    return;
  }
  std::vector<Tensor> narrowed;
  for (auto* values : {&options.mean, &options.variance, &options.scale, &options.bias}) {
    if (*values && (*values)->dtype().itemsize > sums.itemsize) {
      *values = narrowed.emplace_back(prepare(ctx, **values, sums));
    }
  }
  const int64_t channels = args.filters.shape(2);
  const Tensor folded = ctx.empty({2, channels}, sums);
  ops_for(ctx).voxel_conv.fold_norm(ctx, options, folded);
  const auto row = [&](int64_t at) {
    std::byte* data = folded.data<std::byte>() + (at * channels * sums.itemsize);
    return Tensor({data, {channels}, {}, sums, folded.device()}, folded.owner());
  };
  args.scale = row(0);
  args.bias = row(1);
}

/// Allocates the result if `out` is null.
Tensor convolve(const Context& ctx, const TensorView& features, const TensorView& filters,
                const KernelMap& kernel_map, const TensorView* out,
                const VoxelConvOptions& options) {
  const Checker check("voxel_conv", ctx);
  Dims dims = check_operands(check, features, filters, kernel_map);
  check_epilogue(check, options, features, dims);
  const Shape shape{*dims.outputs, *dims.out_channels};
  const DType dtype = features.dtype();
  if (out != nullptr) {
    OutputChecks(check, {{"features", &features},
                         {"filters", &filters},
                         {"mean", tensor_in(options.mean)},
                         {"variance", tensor_in(options.variance)},
                         {"scale", tensor_in(options.scale)},
                         {"bias", tensor_in(options.bias)},
                         {"residual", tensor_in(options.residual)}})
        .require("out", *out, shape, dtype);
  }
  return check.run([&] {
    Tensor result = output(ctx, out, shape, dtype);
    if (result.size() == 0) return result;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    VoxelConvArgs args{.features = prepare(ctx, features, dtype),
                       .filters = filters,
                       .table = &parts.forward,
                       .residual = prepare(ctx, options.residual, dtype),
                       .negative_slope = options.negative_slope,
                       .allow_tf32 = options.allow_tf32};
    set_scale_and_bias(ctx, options, args);
    ops_for(ctx).voxel_conv.convolve(ctx, args, result);
    return result;
  });
}

/// With the channel axes exchanged and, if `mirrored`, the cells in reverse order.
TensorView adjoint(const TensorView& filters, bool mirrored) {
  const Strides& strides = filters.strides();
  const int64_t first = mirrored && filters.size() > 0 ? (filters.shape(0) - 1) * strides[0] : 0;
  return {static_cast<const std::byte*>(filters.data()) + (first * filters.dtype().itemsize),
          {filters.shape(0), filters.shape(2), filters.shape(1)},
          {mirrored ? -strides[0] : strides[0], strides[2], strides[1]},
          filters.dtype(),
          filters.device()};
}

std::optional<Tensor> gradient_memory(const Context& ctx,
                                      const std::variant<bool, TensorView>& wanted,
                                      const Shape& shape, DType dtype) {
  if (const bool* flag = std::get_if<bool>(&wanted); flag != nullptr && !*flag) return {};
  return output(ctx, tensor_in(wanted), shape, dtype);
}

void describe_ops() {
  using registry::join;
  struct Forward : VoxelConvOptions, MapArgument {
    TensorView features, filters;
  };
  describe<Forward>(
      "voxel_conv",
      join<Forward>(
          {{NF_ARG(features), NF_ARG(filters)},
           map_members<Forward>(),
           {NF_ARG(mean, .kind = Kind::weights), NF_ARG(variance, .kind = Kind::weights),
            NF_ARG(epsilon, .presence = Presence::optional), NF_ARG(scale, .kind = Kind::weights),
            NF_ARG(bias, .kind = Kind::weights), NF_ARG(residual),
            NF_ARG(negative_slope, .presence = Presence::optional), NF_ARG(allow_tf32)}}),
      {"out"}, [](const Context& ctx, const Forward& call) {
        return results(voxel_conv(ctx, call.features, call.filters, call.map(), call));
      });

  struct Backward : MapArgument {
    TensorView out_gradient, features, filters;
    bool of_features = false, of_filters = false, of_bias = false, allow_tf32 = false;
  };
  describe<Backward>("voxel_conv_backward",
                     join<Backward>({{NF_ARG(out_gradient), NF_ARG(features), NF_ARG(filters)},
                                     map_members<Backward>(),
                                     {NF_ARG(of_features), NF_ARG(of_filters), NF_ARG(of_bias),
                                      NF_ARG(allow_tf32)}}),
                     {"features_gradient?", "filters_gradient?", "bias_gradient?"},
                     [](const Context& ctx, const Backward& call) {
                       const auto [features, filters, bias] = voxel_conv_backward(
                           ctx, call.out_gradient, call.features, call.filters, call.map(),
                           {.features = call.of_features,
                            .filters = call.of_filters,
                            .bias = call.of_bias,
                            .allow_tf32 = call.allow_tf32});
                       return results(features, filters, bias);
                     });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace

Tensor voxel_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                  const KernelMap& kernel_map, const VoxelConvOptions& options) {
  return convolve(ctx, features, filters, kernel_map, nullptr, options);
}

void voxel_conv_into(const Context& ctx, const TensorView& features, const TensorView& filters,
                     const KernelMap& kernel_map, const TensorView& out,
                     const VoxelConvOptions& options) {
  convolve(ctx, features, filters, kernel_map, &out, options);
}

VoxelConvGradients voxel_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                       const TensorView& features, const TensorView& filters,
                                       const KernelMap& kernel_map,
                                       const VoxelConvBackwardOptions& options) {
  const Checker check("voxel_conv_backward", ctx);
  Dims dims = check_operands(check, features, filters, kernel_map);
  check.shape("out_gradient", out_gradient, {dims.outputs, dims.out_channels});
  check.same_dtype("out_gradient", out_gradient, "features", features);
  require_backward(check, kernel_map);
  const DType dtype = features.dtype();
  const Shape bias_shape{*dims.out_channels};
  OutputChecks outputs(
      check, {{"out_gradient", &out_gradient}, {"features", &features}, {"filters", &filters}});
  const auto require = [&](const char* name, const auto& wanted, const Shape& shape, DType type) {
    if (const TensorView* given = tensor_in(wanted)) outputs.require(name, *given, shape, type);
  };
  require("the gradient of features", options.features, features.shape(), dtype);
  require("the gradient of filters", options.filters, filters.shape(), filters.dtype());
  require("the gradient of bias", options.bias, bias_shape, dtype);

  return check.run([&] {
    const VoxelConvOps& ops = ops_for(ctx).voxel_conv;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    const Tensor gradient = prepare(ctx, out_gradient, dtype);
    VoxelConvGradients found{
        .features = gradient_memory(ctx, options.features, features.shape(), dtype),
        .filters = gradient_memory(ctx, options.filters, filters.shape(), filters.dtype()),
        .bias = gradient_memory(ctx, options.bias, bias_shape, dtype)};
    if (found.features && found.features->size() > 0) {
      ops.convolve(ctx,
                   {.features = gradient,
                    .filters = adjoint(filters, parts.submanifold),
                    .table = &parts.of_inputs(),
                    .allow_tf32 = options.allow_tf32},
                   *found.features);
    }
    if (parts.pairs && found.filters && found.filters->size() > 0) {
      ops.filter_gradient(ctx,
                          {.features = prepare(ctx, features, dtype),
                           .out_gradient = gradient,
                           .lists = &*parts.pairs,
                           .inverse = parts.inverse,
                           .allow_tf32 = options.allow_tf32},
                          *found.filters);
    }
    if (found.bias && found.bias->size() > 0) ops.bias_gradient(ctx, gradient, *found.bias);
    return found;
  });
}

}  // namespace nearfield
