#include "ops/conv/call.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/clouds.h"
#include "ops/neighbor_checks.h"
#include "ops/prepare.h"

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
  check.floating("out_points", out_points);
  check.same_precision("out_points", out_points, "points", points);
  if (std::max(points.size(), out_points.size()) / 3 > kMaxPoints) {
    check.fail("points and out_points must have at most ", kMaxPoints, " rows, got ",
               points.shape(), " and ", out_points.shape());
  }
}

void check_filter_shape(const Checker& check, const TensorView& filters, ConvDims& dims) {
  Dim depth{.name = "size_z"};
  Dim height{.name = "size_y"};
  Dim width{.name = "size_x"};
  check.shape("filters", filters, {depth, height, width, dims.in_channels, dims.out_channels});
}

int64_t count_cells(const TensorView& filters) {
  return std::reduce(filters.shape().begin(), filters.shape().end() - 2, int64_t{1},
                     std::multiplies<>());
}

void check_sparse_filter_shape(const Checker& check, const TensorView& filters,
                               const ConvDims& dims) {
  // Kernels hold a cell's number in a float.
  constexpr int64_t kMaxCells = 1 << 24;
  check.device("filters", filters);
  if (filters.ndim() < 3 || filters.shape(-2) != *dims.in_channels) {
    check.fail("filters must have shape (cells..., in_channels=", *dims.in_channels,
               ", out_channels) to match features, got ", filters.shape());
  }
  if (count_cells(filters) > kMaxCells) {
    check.fail("filters must have at most 2^24 cells, got shape ", filters.shape());
  }
}

void check_filters(const Checker& check, const TensorView& filters, const TensorView& features) {
  check.floating("filters", filters);
  check.same_precision("filters", filters, "features", features);
  if (count_cells(filters) == 0) {
    check.fail("filters must have at least one cell, got shape ", filters.shape());
  }
  if (std::max(filters.size(), count_cells(filters)) > INT32_MAX) {
    check.fail("filters must have fewer than 2^31 elements, got shape ", filters.shape());
  }
}

/// Without points, it is the list that says how many outputs there are.
void count_sparse_outputs(const Checker& check, const Neighbors& neighbors, ConvDims& dims) {
  const int64_t num_rows = std::max<int64_t>(neighbors.splits.size() - 1, 0);
  dims.num_outputs.length = num_rows / std::max<int64_t>(dims.num_clouds(), 1);
  if (dims.num_rows() != num_rows) {
    check.fail("neighbors must have the same number of rows for each of ", dims.num_clouds(),
               " clouds to match features, got ", num_rows, " in all");
  }
  if (std::max(num_rows, dims.num_clouds() * *dims.num_points) > kMaxPoints) {
    check.fail("features and neighbors must have at most ", kMaxPoints, " rows, got ",
               dims.num_clouds() * *dims.num_points, " and ", num_rows);
  }
}

void check_kernel_index(const Checker& check, const TensorView& kernel_index, ConvDims& dims) {
  check.shape("kernel_index", kernel_index, {dims.num_pairs});
  const DType::Kind kind = kernel_index.dtype().kind;
  if (kind != DType::Kind::signed_int && kind != DType::Kind::unsigned_int) {
    check.fail<TypeError>("kernel_index must have an integer dtype, got ", kernel_index.dtype());
  }
}

/// `inputs` names the argument whose rows the list refers to.
void check_neighbors(const Checker& check, const Neighbors& neighbors, const char* inputs,
                     ConvDims& dims) {
  check.device("neighbors", neighbors.indices);
  check_without_shifts(check, neighbors);
  check_neighbor_list(check, neighbors.indices, neighbors.splits, dims.num_pairs);
  if (neighbors.splits.size() - 1 != dims.num_rows()) {
    check.fail("neighbors must have ", dims.num_rows(), " rows to match out_points, got ",
               neighbors.splits.size() - 1);
  }
  if (neighbors.num_clouds && *neighbors.num_clouds != dims.num_clouds()) {
    check.fail("neighbors must index a dense batch of ", dims.num_clouds(), " cloud(s) to match ",
               inputs, ", got a search in ", *neighbors.num_clouds);
  }
  if (neighbors.index_bound > *dims.num_points) {
    check.fail<IndexError>("neighbors must hold indices below ", *dims.num_points, " to match ",
                           inputs, ", got ",
                           neighbors.num_clouds ? "a search with indices up to " : "indices up to ",
                           neighbors.index_bound - 1);
  }
}

void check_extent(const Checker& check, const ContinuousConvOptions& options, DType point_dtype,
                  int64_t num_owners) {
  if (const auto* extents = std::get_if<TensorView>(&options.extent)) {
    check.device("extent", *extents);
    check.floating("extent", *extents);
    if (extents->ndim() != 2 || (extents->shape(0) != 1 && extents->shape(0) != num_owners) ||
        (extents->shape(1) != 1 && extents->shape(1) != 3)) {
      check.fail("extent must be a number or have shape (1 or ", num_owners, ", 1 or 3), got ",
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
  if (options.out_importance) {
    check.shape("out_importance", *options.out_importance, {dims.num_outputs}, dims.dense_batch());
    check.floating("out_importance", *options.out_importance);
  }
  if (options.neighbors_importance) {
    check.shape("neighbors_importance", *options.neighbors_importance, {dims.num_pairs});
    check.floating("neighbors_importance", *options.neighbors_importance);
  }
}

void check_transposition(const Checker& check, const Transposition& given, ConvDims& dims) {
  const int64_t num_splits = (dims.num_clouds() * *dims.num_points) + 1;
  check.shape("the transposition's indices", given.neighbors.indices, {dims.num_pairs});
  check.shape("the transposition's splits", given.neighbors.splits, {num_splits});
  check.shape("the transposition's order", given.order, {dims.num_pairs});
  check.index_dtype("the transposition's indices", given.neighbors.indices.dtype());
  check.index_dtype("the transposition's splits", given.neighbors.splits.dtype());
  check.index_dtype("the transposition's order", given.order.dtype());
}

}  // namespace

ConvCall ConvCall::continuous(bool transposed, const TensorView& features,
                              const TensorView& filters, const TensorView& points,
                              const TensorView& out_points, const Neighbors& neighbors,
                              const ContinuousConvOptions& options) {
  return {.transposed = transposed,
          .features = &features,
          .filters = &filters,
          .neighbors = &neighbors,
          .points = &points,
          .out_points = &out_points,
          .options = options};
}

ConvCall ConvCall::sparse(bool transposed, const TensorView& features, const TensorView& filters,
                          const Neighbors& neighbors, const TensorView& kernel_index,
                          const SparseConvOptions& options) {
  return {.transposed = transposed,
          .features = &features,
          .filters = &filters,
          .neighbors = &neighbors,
          .kernel_index = &kernel_index,
          .options = {.extent = 2.0,
                      .coordinate_mapping = CoordinateMapping::identity,
                      .interpolation = Interpolation::nearest_neighbor,
                      .normalize = options.normalize,
                      .inp_importance = options.inp_importance,
                      .out_importance = options.out_importance,
                      .neighbors_importance = options.neighbors_importance,
                      .allow_tf32 = options.allow_tf32,
                      .check = options.check,
                      .transposition = options.transposition,
                      .geometry_cache = options.geometry_cache},
          .may_wait = options.may_wait};
}

const char* ConvCall::name() const {
  if (kernel_index != nullptr) return transposed ? "sparse_conv_transpose" : "sparse_conv";
  return transposed ? "continuous_conv_transpose" : "continuous_conv";
}

Shape ConvCall::check_arguments(const Checker& check) const {
  ConvDims dims{.dense = features->ndim() == 3};
  check.shape("features", *features, {dims.num_points, dims.in_channels}, dims.dense_batch());
  check.floating("features", *features);
  if (kernel_index != nullptr) {
    check_sparse_filter_shape(check, *filters, dims);
    check_filters(check, *filters, *features);
    count_sparse_outputs(check, *neighbors, dims);
    check_neighbors(check, *neighbors, "features", dims);
    check_kernel_index(check, *kernel_index, dims);
  } else {
    check_filter_shape(check, *filters, dims);
    check_filters(check, *filters, *features);
    check_points(check, *points, *out_points, dims);
    check_neighbors(check, *neighbors, "points", dims);
    check_extent(check, options, points->dtype(),
                 dims.num_clouds() * (transposed ? *dims.num_points : *dims.num_outputs));
  }
  check_weights(check, options, dims);
  if (options.transposition != nullptr) check_transposition(check, *options.transposition, dims);
  Shape shape{*dims.num_outputs, filters->shape(-1)};
  if (dims.dense) shape.insert(shape.begin(), *dims.batch);
  return shape;
}

OutputChecks ConvCall::output_checks(const Checker& check, const TensorView* out_gradient) const {
  const Transposition* given = options.transposition;
  return {check,
          {{"out_gradient", out_gradient},
           {"features", features},
           {"filters", filters},
           {"points", points},
           {"out_points", out_points},
           {"neighbors", &neighbors->indices},
           {"neighbors", &neighbors->splits},
           {"kernel_index", kernel_index},
           {"extent", tensor_in(options.extent)},
           {"offset", tensor_in(options.offset)},
           {"inp_importance", tensor_in(options.inp_importance)},
           {"out_importance", tensor_in(options.out_importance)},
           {"neighbors_importance", tensor_in(options.neighbors_importance)},
           {"transposition", given != nullptr ? &given->neighbors.indices : nullptr},
           {"transposition", given != nullptr ? &given->neighbors.splits : nullptr},
           {"transposition", given != nullptr ? &given->order : nullptr}}};
}

}  // namespace nearfield
