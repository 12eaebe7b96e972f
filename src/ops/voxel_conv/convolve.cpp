#include <cmath>
#include <cstddef>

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
  check.same_dtype("filters", filters, "features", features);
  if (*dims.in_channels > kMostChannels || *dims.out_channels > kMostChannels) {
    check.fail("filters must have at most ", kMostChannels, " channels, got ", filters.shape());
  }
  return dims;
}

void check_epilogue(const Checker& check, const VoxelConvOptions& options,
                    const TensorView& features, Dims& dims) {
  for (const auto& [name, values] :
       {Argument{"scale", tensor_in(options.scale)}, Argument{"bias", tensor_in(options.bias)}}) {
    if (values == nullptr) continue;
    check.shape(name, *values, {dims.out_channels});
    check.floating(name, *values);
  }
  if (options.residual) {
    check.shape("residual", *options.residual, {dims.outputs, dims.out_channels});
    check.same_dtype("residual", *options.residual, "features", features);
  }
  if (options.negative_slope < 0 || !std::isfinite(options.negative_slope)) {
    check.fail("negative_slope must be finite and at least 0, got ", options.negative_slope);
  }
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
                         {"scale", tensor_in(options.scale)},
                         {"bias", tensor_in(options.bias)},
                         {"residual", tensor_in(options.residual)}})
        .require("out", *out, shape, dtype);
  }
  return check.run([&] {
    Tensor result = output(ctx, out, shape, dtype);
    if (result.size() == 0) return result;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    ops_for(ctx).voxel_conv.convolve(ctx,
                                     {.features = prepare(ctx, features, dtype),
                                      .filters = filters,
                                      .table = &parts.forward,
                                      .scale = prepare(ctx, options.scale, compute_dtype(dtype)),
                                      .bias = prepare(ctx, options.bias, compute_dtype(dtype)),
                                      .residual = prepare(ctx, options.residual, dtype),
                                      .negative_slope = options.negative_slope,
                                      .allow_tf32 = options.allow_tf32},
                                     result);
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
      join<Forward>({{NF_ARG(features), NF_ARG(filters)},
                     map_members<Forward>(),
                     {NF_ARG(scale, .kind = Kind::weights), NF_ARG(bias, .kind = Kind::weights),
                      NF_ARG(residual), NF_ARG(negative_slope, .presence = Presence::optional),
                      NF_ARG(allow_tf32)}}),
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
  const auto require = [&](const char* name, const TensorView* given, const Shape& shape) {
    if (given != nullptr) outputs.require(name, *given, shape, dtype);
  };
  require("the gradient of features", tensor_in(options.features), features.shape());
  require("the gradient of filters", tensor_in(options.filters), filters.shape());
  require("the gradient of bias", tensor_in(options.bias), bias_shape);

  return check.run([&] {
    const VoxelConvOps& ops = ops_for(ctx).voxel_conv;
    const KernelMapParts parts = parts_of(ctx, kernel_map);
    const Tensor gradient = prepare(ctx, out_gradient, dtype);
    VoxelConvGradients found{
        .features = gradient_memory(ctx, options.features, features.shape(), dtype),
        .filters = gradient_memory(ctx, options.filters, filters.shape(), dtype),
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
