#include <algorithm>
#include <cmath>

#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/conv.h"
#include "ops/clouds.h"
#include "ops/neighbor_checks.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"

namespace nearfield {
namespace {

struct ConvDims {
  bool dense = false;
  Dim batch{.name = "batch"};
  Dim num_points{.name = "num_points"};
  Dim num_outputs{.name = "num_outputs"};
  Dim num_pairs{.name = "num_pairs"};
  Dim in_channels{.name = "in_channels"};
  Dim out_channels{.name = "out_channels"};

  Dim* dense_batch() { return dense ? &batch : nullptr; }
  [[nodiscard]] int64_t num_clouds() const { return dense ? *batch : 1; }
  [[nodiscard]] int64_t num_rows() const { return num_clouds() * *num_outputs; }
};

void check_points(const Checker& check, const TensorView& points, const TensorView& out_points,
                  ConvDims& dims) {
  check.shape("points", points, {dims.num_points, 3}, dims.dense_batch());
  check.shape("out_points", out_points, {dims.num_outputs, 3}, dims.dense_batch());
  check.floating("points", points);
  check.same_dtype("out_points", out_points, "points", points);
  if (std::max(points.size(), out_points.size()) / 3 > kMaxPoints) {
    check.fail("points and out_points must have at most ", kMaxPoints, " rows, got ",
               points.shape(), " and ", out_points.shape());
  }
}

void check_filters(const Checker& check, const TensorView& filters, const TensorView& features,
                   ConvDims& dims) {
  Dim depth{.name = "size_z"};
  Dim height{.name = "size_y"};
  Dim width{.name = "size_x"};
  check.shape("filters", filters, {depth, height, width, dims.in_channels, dims.out_channels});
  check.floating("filters", filters);
  if (compute_dtype(filters.dtype()) != compute_dtype(features.dtype())) {
    check.same_dtype("filters", filters, "features", features);
  }
  if (*depth * *height * *width == 0) {
    check.fail("filters must have at least one cell, got shape ", filters.shape());
  }
  if (std::max(filters.size(), *depth * *height * *width) > INT32_MAX) {
    check.fail("filters must have fewer than 2^31 elements, got shape ", filters.shape());
  }
}

void check_neighbors(const Checker& check, const Neighbors& neighbors, ConvDims& dims) {
  check.device("neighbors", neighbors.indices);
  check_neighbor_list(check, neighbors.indices, neighbors.splits, dims.num_pairs);
  if (neighbors.splits.size() - 1 != dims.num_rows()) {
    check.fail("neighbors must have ", dims.num_rows(), " rows to match out_points, got ",
               neighbors.splits.size() - 1);
  }
  if (neighbors.num_clouds && *neighbors.num_clouds != dims.num_clouds()) {
    check.fail("neighbors must index a dense batch of ", dims.num_clouds(),
               " cloud(s) to match points, got a search in ", *neighbors.num_clouds);
  }
  if (neighbors.index_bound > *dims.num_points) {
    check.fail<IndexError>("neighbors must hold indices below ", *dims.num_points,
                           " to match points, got ",
                           neighbors.num_clouds ? "a search with indices up to " : "indices up to ",
                           neighbors.index_bound - 1);
  }
}

void check_extent(const Checker& check, const ContinuousConvOptions& options, DType point_dtype,
                  const ConvDims& dims) {
  if (const auto* extents = std::get_if<TensorView>(&options.extent)) {
    check.device("extent", *extents);
    check.floating("extent", *extents);
    if (extents->ndim() != 2 || (extents->shape(0) != 1 && extents->shape(0) != dims.num_rows()) ||
        (extents->shape(1) != 1 && extents->shape(1) != 3)) {
      check.fail("extent must be a number or have shape (1 or ", dims.num_rows(), ", 1 or 3), got ",
                 extents->shape());
    }
  } else if (const auto* extent = std::get_if<double>(&options.extent)) {
    const double rounded = point_dtype == float64 ? *extent : static_cast<float>(*extent);
    if (rounded <= 0 || !std::isfinite(rounded)) {
      check.fail("extent must be positive and finite, got ", *extent);
    }
  } else {
    check.fail("extent must be set");
  }
}

void check_weights(const Checker& check, const ContinuousConvOptions& options, ConvDims& dims) {
  if (const auto* offset = std::get_if<TensorView>(&options.offset)) {
    check.shape("offset", *offset, {3});
    check.floating("offset", *offset);
  } else {
    for (const double shift : std::get<0>(options.offset)) {
      if (!std::isfinite(shift)) check.fail("offset must be finite, got ", shift);
    }
  }
  if (options.inp_importance) {
    check.shape("inp_importance", *options.inp_importance, {dims.num_points}, dims.dense_batch());
    check.floating("inp_importance", *options.inp_importance);
  }
  if (options.neighbors_importance) {
    check.shape("neighbors_importance", *options.neighbors_importance, {dims.num_pairs});
    check.floating("neighbors_importance", *options.neighbors_importance);
  }
}

/// Packs the tensors among the options, for `args` whose features and points are set.
void pack_options(const Checker& check, const ContinuousConvOptions& options, ConvArgs& args) {
  const Context& ctx = check.context();
  ValueChecks values(check);
  args.options = &options;
  args.inp_importance = prepare(ctx, options.inp_importance, args.features.dtype());
  args.neighbors_importance = prepare(ctx, options.neighbors_importance, args.features.dtype());
  if (const auto* offset = std::get_if<TensorView>(&options.offset)) {
    args.offset = prepare(ctx, *offset, args.points.dtype());
    // An offset that is ignored is not worth a wait.
    if (options.check && !options.align_corners)
      values.require("offset", *args.offset, Rule::finite);
  } else {
    args.host_offset = std::get<0>(options.offset);
  }
  if (const auto* extents = std::get_if<TensorView>(&options.extent)) {
    args.extents = prepare(ctx, *extents, args.points.dtype());
    if (options.check) values.require("extent", *args.extents, Rule::positive);
  } else {
    args.extent = std::get<double>(options.extent);
  }
  values.finish();
}

/// Allocates the result if `given` is null.
Tensor convolve(const Context& ctx, const TensorView& features, const TensorView& filters,
                const TensorView& points, const TensorView& out_points, const Neighbors& neighbors,
                const TensorView* given, const ContinuousConvOptions& options) {
  const Checker check("continuous_conv", ctx);
  ConvDims dims{.dense = features.ndim() == 3};
  check.shape("features", features, {dims.num_points, dims.in_channels}, dims.dense_batch());
  check.floating("features", features);
  check_filters(check, filters, features, dims);
  check_points(check, points, out_points, dims);
  check_neighbors(check, neighbors, dims);
  check_extent(check, options, points.dtype(), dims);
  check_weights(check, options, dims);
  Shape shape = out_points.shape();
  shape.back() = *dims.out_channels;
  if (given != nullptr) {
    OutputChecks(check, {{"features", &features},
                         {"filters", &filters},
                         {"points", &points},
                         {"out_points", &out_points},
                         {"neighbors", &neighbors.indices},
                         {"neighbors", &neighbors.splits},
                         {"extent", tensor_in(options.extent)},
                         {"offset", tensor_in(options.offset)},
                         {"inp_importance", tensor_in(options.inp_importance)},
                         {"neighbors_importance", tensor_in(options.neighbors_importance)}})
        .require("out", *given, shape, features.dtype());
  }

  return check.run([&] {
    const DType dtype = compute_dtype(features.dtype());
    const DType point_dtype = dtype == float64 ? float64 : compute_dtype(points.dtype());
    ConvArgs args;
    args.features = prepare(ctx, features, dtype);
    args.filters = prepare(ctx, filters, dtype);
    args.points = prepare(ctx, points, point_dtype);
    args.out_points = prepare(ctx, out_points, point_dtype);
    args.indices = prepare(ctx, neighbors.indices, neighbors.indices.dtype());
    args.splits = prepare(ctx, neighbors.splits, int64);
    args.num_clouds = dims.num_clouds();
    pack_options(check, options, args);

    Tensor out = given != nullptr ? Tensor(*given, nullptr) : ctx.empty(shape, features.dtype());
    if (out.size() == 0) return out;
    const Tensor sums = dtype == out.dtype() ? out : ctx.empty(shape, dtype);
    ops_for(ctx).continuous_conv(ctx, args, sums);
    if (dtype != out.dtype()) ops_for(ctx).convert(ctx, sums, out);
    return out;
  });
}

}  // namespace

Tensor continuous_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                       const TensorView& points, const TensorView& out_points,
                       const Neighbors& neighbors, const ContinuousConvOptions& options) {
  return convolve(ctx, features, filters, points, out_points, neighbors, nullptr, options);
}

void continuous_conv_into(const Context& ctx, const TensorView& features, const TensorView& filters,
                          const TensorView& points, const TensorView& out_points,
                          const Neighbors& neighbors, const TensorView& out,
                          const ContinuousConvOptions& options) {
  convolve(ctx, features, filters, points, out_points, neighbors, &out, options);
}

}  // namespace nearfield
