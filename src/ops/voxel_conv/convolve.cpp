#include <cstddef>

#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/voxel_conv.h"
#include "ops/outputs.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

constexpr int64_t kMostChannels = 1
                                  << 16;  // so that kernels can number a filter's tiles in 32 bits

struct Dims {
  Dim outputs, out_channels{.name = "out_channels"};
};

Dims check_operands(const Checker& check, const TensorView& features, const TensorView& filters,
                    const KernelMap& map) {
  check.device("map", map.parts().forward.sources);
  Dim inputs{.name = "num_inputs", .length = map.num_inputs(), .source = "map"};
  Dim cells{.name = "num_cells", .length = map.num_cells(), .source = "map"};
  Dim in_channels{.name = "in_channels"};
  Dims dims{.outputs = {.name = "num_outputs", .length = map.num_outputs(), .source = "map"}};
  check.shape("features", features, {inputs, in_channels});
  check.shape("filters", filters, {cells, in_channels, dims.out_channels});
  check.floating("features", features);
  check.same_dtype("filters", filters, "features", features);
  if (*in_channels > kMostChannels || *dims.out_channels > kMostChannels) {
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
}

/// Allocates the result if `out` is null.
Tensor convolve(const Context& ctx, const TensorView& features, const TensorView& filters,
                const KernelMap& map, const TensorView* out, const VoxelConvOptions& options) {
  const Checker check("voxel_conv", ctx);
  Dims dims = check_operands(check, features, filters, map);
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
    ops_for(ctx).voxel_conv.convolve(ctx,
                                     {.features = prepare(ctx, features, dtype),
                                      .filters = filters,
                                      .table = &map.parts().forward,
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

}  // namespace

Tensor voxel_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                  const KernelMap& map, const VoxelConvOptions& options) {
  return convolve(ctx, features, filters, map, nullptr, options);
}

void voxel_conv_into(const Context& ctx, const TensorView& features, const TensorView& filters,
                     const KernelMap& map, const TensorView& out, const VoxelConvOptions& options) {
  convolve(ctx, features, filters, map, &out, options);
}

VoxelConvGradients voxel_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                       const TensorView& features, const TensorView& filters,
                                       const KernelMap& map,
                                       const VoxelConvBackwardOptions& options) {
  const Checker check("voxel_conv_backward", ctx);
  Dims dims = check_operands(check, features, filters, map);
  check.shape("out_gradient", out_gradient, {dims.outputs, dims.out_channels});
  check.same_dtype("out_gradient", out_gradient, "features", features);
  const KernelMapParts& parts = map.parts();
  if (!parts.pairs) check.fail("map must not be forward_only");
  const PairLists& lists = *parts.pairs;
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
    const Tensor gradient = prepare(ctx, out_gradient, dtype);
    VoxelConvGradients found{
        .features = gradient_memory(ctx, options.features, features.shape(), dtype),
        .filters = gradient_memory(ctx, options.filters, filters.shape(), dtype),
        .bias = gradient_memory(ctx, options.bias, bias_shape, dtype)};
    if (found.features && found.features->size() > 0) {
      ops.convolve(ctx,
                   {.features = gradient,
                    .filters = adjoint(filters, parts.submanifold),
                    .table = parts.backward ? &*parts.backward : &parts.forward,
                    .allow_tf32 = options.allow_tf32},
                   *found.features);
    }
    if (found.filters && found.filters->size() > 0) {
      ops.filter_gradient(ctx,
                          {.features = prepare(ctx, features, dtype),
                           .out_gradient = gradient,
                           .lists = &lists,
                           .inverse = parts.inverse,
                           .allow_tf32 = options.allow_tf32},
                          *found.filters);
    }
    if (found.bias && found.bias->size() > 0) ops.bias_gradient(ctx, gradient, *found.bias);
    return found;
  });
}

}  // namespace nearfield
