#include "nearfield/voxels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/backend.h"
#include "ops/clouds.h"
#include "ops/grouping.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/ragged.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// Points and the grid for them, checked.
class VoxelCall {
 public:
  VoxelCall(const Checker& check, const TensorView& points, VoxelizeOptions options)
      : check_(&check), points_(&points), options_(std::move(options)) {
    point_set().check(check, dims_, num_points_);
    if (*dims_.dim > kMaxVoxelDim) {
      check.fail("points must have at most ", kMaxVoxelDim, " coordinates, got ", points.shape());
    }
    check.index_dtype("index_dtype", options_.index_dtype);
    check.at_least("max_points", options_.max_points.value_or(0), 0);
    check.at_least("max_voxels", options_.max_voxels.value_or(0), 0);
    check.at_least("capacity", options_.capacity.value_or(0), 0);
    for (int axis = 0; axis < *dims_.dim; ++axis) take_axis(axis);
  }

  void check_features(const std::optional<TensorView>& features) {
    if (!features) return;
    Dim channels{.name = "channels"};
    check_->shape("features", *features, {num_points_, channels});
    check_reducible(*check_, "features", *features);
  }

  void check_labels(const std::optional<TensorView>& labels) {
    if (!labels) return;
    check_->shape("labels", *labels, {num_points_});
    if (labels->dtype() != int32) {
      check_->fail<TypeError>("labels must be int32, got ", labels->dtype());
    }
  }

  /// The arrays of a result with a capacity, as `array(name, field, shape, dtype)` gives them.
  template <class Array>
  [[nodiscard]] Voxels fixed_result(Array array) const {
    const int64_t capacity = options_.capacity.value_or(0);
    const DType index = options_.index_dtype;
    return {array("out.coordinates", &Voxels::coordinates, {capacity, *dims_.dim}, int32),
            array("out.indices", &Voxels::indices, {*num_points_}, index),
            array("out.splits", &Voxels::splits, {capacity + 1}, int64),
            array("out.voxel_splits", &Voxels::voxel_splits, {dims_.num_clouds() + 1}, int64),
            array("out.point_voxels", &Voxels::point_voxels, {*num_points_}, index),
            array("out.overflow", &Voxels::overflow, {}, int64)};
  }

  [[nodiscard]] VoxelizeArgs pack() const {
    const Context& ctx = check_->context();
    ValueChecks values(*check_);
    VoxelizeArgs args{.points = point_set().pack(ctx, options_.check ? &values : nullptr),
                      .num_clouds = dims_.num_clouds(),
                      .grid = grid_,
                      .max_points = options_.max_points.value_or(INT64_MAX),
                      .max_voxels = options_.max_voxels.value_or(INT64_MAX),
                      .index_dtype = options_.index_dtype,
                      .checked_by = options_.check ? check_->op() : nullptr};
    values.finish();
    if (!options_.check) screen_splits(ctx, args.points, false);
    return args;
  }

  /// Allocates the result.
  [[nodiscard]] Voxels run(VoxelizeArgs args) const {
    const Context& ctx = check_->context();
    Voxels fixed;
    if (options_.capacity) {
      fixed = fixed_result([&](const char*, Tensor Voxels::*, const Shape& shape, DType dtype) {
        return ctx.empty(shape, dtype);
      });
      args.fixed = &fixed;
    }
    return ops_for(ctx).voxelize(ctx, args);
  }

 private:
  [[nodiscard]] CloudsArgument point_set() const {
    return {"points", points_, "point_splits", &options_.point_splits};
  }

  [[nodiscard]] double rounded(double value) const {
    return points_->dtype() == float64 ? value : static_cast<float>(value);
  }

  [[nodiscard]] double given(const char* name, const PerAxis& values, int axis) const {
    if (values.size() != 1 && std::ssize(values) != *dims_.dim) {
      check_->fail(name, " must be one number or one for each of ", *dims_.dim, " axes, got ",
                   values.size());
    }
    return values.at(values.size() == 1 ? 0 : axis);
  }

  [[nodiscard]] double on_axis(const char* name, const PerAxis& values, int axis) const {
    return rounded(given(name, values, axis));
  }

  void take_axis(int axis) {
    const double size = grid_.size.at(axis) = on_axis("voxel_size", options_.voxel_size, axis);
    if (!std::isfinite(size) || size <= 0 || !std::isfinite(rounded(1 / size))) {
      check_->fail("voxel_size must be positive, and finite with its inverse, got ", size);
    }
    const double origin = grid_.origin.at(axis) = on_axis("origin", options_.origin, axis);
    if (!std::isfinite(origin)) check_->fail("origin must be finite, got ", origin);
    const double largest = points_->dtype() == float64 ? std::numeric_limits<double>::max()
                                                       : std::numeric_limits<float>::max();
    const Bounds bounds = options_.bounds.value_or(Bounds{{-largest}, {largest}});
    const double low = on_axis("bounds", bounds.low, axis);
    const double high = on_axis("bounds", bounds.high, axis);
    if (!(low <= high)) check_->fail("bounds must rise, got ", low, " and ", high);
    grid_.low.at(axis) = std::clamp(low, -largest, largest);
    grid_.high.at(axis) = std::clamp(high, -largest, largest);
    grid_.bounded = options_.bounds.has_value();
    grid_.first_cell.at(axis) = std::floor(place_of_bound(bounds.low, axis));
    grid_.last_cell.at(axis) = std::ceil(place_of_bound(bounds.high, axis)) - 1;
  }

  /// In cells. A bound counts as on a face if only rounding keeps it off: the caller's numbers may
  /// have been float32, but a visible part of a cell is never rounding.
  [[nodiscard]] double place_of_bound(const PerAxis& bounds, int axis) const {
    constexpr double kBeyondCells = 0x1p32;
    constexpr double kVisible = 1.0 / 64;
    const double bound = given("bounds", bounds, axis);
    const double origin = given("origin", options_.origin, axis);
    const double size = given("voxel_size", options_.voxel_size, axis);
    const double epsilon = points_->dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
    const double place = std::clamp((bound - origin) / size, -kBeyondCells, kBeyondCells);
    const double slack = 2 * epsilon * (std::abs(bound) + std::abs(origin)) / size;
    const bool on_face = std::abs(place - std::round(place)) <= std::min(slack, kVisible);
    return on_face ? std::round(place) : place;
  }

  const Checker* check_;
  const TensorView* points_;
  VoxelizeOptions options_;
  BatchDims dims_;
  Dim num_points_{.name = "num_points"};
  GridArgs grid_;
};

RaggedArgs rows_of(const Voxels& voxels) {
  return {.splits = voxels.splits, .num_slots = voxels.indices.size(), .indices = voxels.indices};
}

/// [V, C] from `values`, [N, C].
Tensor pooled(const Context& ctx, const Voxels& voxels, const TensorView& values,
              Reduction reduction, const std::optional<Tensor>& sources = {}) {
  Tensor out = ctx.empty({voxels.coordinates.shape(0), values.shape(1)}, values.dtype());
  reduce_rows_into(ctx, rows_of(voxels), values, reduction, out, sources);
  return out;
}

}  // namespace

Voxels voxelize(const Context& ctx, const TensorView& points, const VoxelizeOptions& options) {
  const Checker check("voxelize", ctx);
  const VoxelCall call(check, points, options);
  return check.run([&] { return call.run(call.pack()); });
}

void voxelize_into(const Context& ctx, const TensorView& points, const Voxels& out,
                   const VoxelizeOptions& options) {
  const Checker check("voxelize", ctx);
  VoxelizeOptions with_capacity = options;
  with_capacity.capacity = options.capacity.value_or(std::max<int64_t>(out.splits.size() - 1, 0));
  const VoxelCall call(check, points, with_capacity);
  OutputChecks outputs(check,
                       {{"points", &points}, {"point_splits", tensor_in(options.point_splits)}});
  const Voxels fixed = call.fixed_result(
      [&](const char* name, Tensor Voxels::* field, const Shape& shape, DType dtype) {
        outputs.require(name, out.*field, shape, dtype);
        return out.*field;
      });
  check.run([&] {
    VoxelizeArgs args = call.pack();
    args.fixed = &fixed;
    ops_for(ctx).voxelize(ctx, args);
  });
}

PooledVoxels voxel_pool(const Context& ctx, const TensorView& points,
                        const std::optional<TensorView>& features,
                        const VoxelPoolOptions& options) {
  const Checker check("voxel_pool", ctx);
  VoxelCall call(check, points,
                 {.voxel_size = options.voxel_size,
                  .origin = options.origin,
                  .point_splits = options.point_splits,
                  .capacity = options.capacity});
  call.check_features(features);
  const bool nearest_point = options.position == PoolPosition::nearest;
  const bool nearest_features = features && options.reduce == PoolFeatures::nearest;
  PooledVoxels out;
  Tensor packed;
  check.run([&] {
    const OpTable& ops = ops_for(ctx);
    const VoxelizeArgs args = call.pack();
    packed = args.points.points;
    out.voxels = call.run(args);
    const int64_t num_voxels = out.voxels.coordinates.shape(0);
    if (options.position != PoolPosition::mean || nearest_features) {
      out.points = ctx.empty(out.voxels.coordinates.shape(), packed.dtype());
      ops.voxel_centers(ctx, args.grid, out.voxels.coordinates, out.points);
    }
    if (nearest_point || nearest_features) {
      out.nearest = ctx.empty({num_voxels}, int64);
      ops.nearest_in_rows(ctx, rows_of(out.voxels), packed, out.points, *out.nearest);
    }
    if (options.position == PoolPosition::mean) {
      out.points = pooled(ctx, out.voxels, packed, Reduction::centroid);
    }
    if (features && options.reduce == PoolFeatures::max) {
      out.largest = ctx.empty({num_voxels, features->shape(1)}, int64);
      out.features = pooled(ctx, out.voxels, *features, Reduction::max, out.largest);
    } else if (features && options.reduce == PoolFeatures::mean) {
      out.features = pooled(ctx, out.voxels, *features, Reduction::mean);
    }
  });
  const auto of_nearest = [&](const TensorView& values) {
    return gather_rows(check, values, out.nearest.value_or(Tensor()), nullptr, {.check = false});
  };
  if (nearest_point) out.points = of_nearest(packed);
  if (features && nearest_features) out.features = of_nearest(*features);
  return out;
}

Subsample grid_subsample(const Context& ctx, const TensorView& points,
                         const GridSubsampleOptions& options) {
  const Checker check("grid_subsample", ctx);
  VoxelCall call(check, points,
                 {.voxel_size = {options.voxel_size},
                  .point_splits = options.point_splits,
                  .max_voxels = options.max_voxels,
                  .capacity = options.capacity});
  call.check_features(options.features);
  call.check_labels(options.labels);
  return check.run([&] {
    VoxelizeArgs args = call.pack();
    args.grid.per_cloud = true;
    Subsample out;
    out.voxels = call.run(args);
    out.points = pooled(ctx, out.voxels, args.points.points, Reduction::centroid);
    if (options.features) {
      out.features = pooled(ctx, out.voxels, *options.features, Reduction::mean);
    }
    if (options.labels) {
      out.labels = ctx.empty({out.points.shape(0)}, int32);
      ops_for(ctx).most_frequent(ctx, rows_of(out.voxels), prepare(ctx, *options.labels, int32),
                                 *out.labels);
    }
    return out;
  });
}

namespace {

registry::Results ending_with(Voxels voxels, auto&... first) {
  return results(std::move(first)..., std::move(voxels.coordinates), std::move(voxels.indices),
                 std::move(voxels.splits), std::move(voxels.voxel_splits),
                 std::move(voxels.point_voxels), std::move(voxels.overflow));
}

void describe_ops() {
  struct Voxelize : VoxelizeOptions {
    TensorView points;
    std::optional<PerAxis> low, high;
  };
  describe<Voxelize>(
      "voxelize",
      {NF_ARG(points), NF_ARG(voxel_size), NF_ARG(point_splits, .kind = Kind::splits),
       NF_ARG(origin), NF_ARG(low), NF_ARG(high), NF_ARG(max_points), NF_ARG(max_voxels),
       NF_ARG(capacity), NF_ARG(index_dtype), NF_ARG(check)},
      {"coordinates", "indices", "splits", "voxel_splits", "point_voxels", "overflow"},
      [](const Context& ctx, Voxelize& call) {
        if (call.low && call.high) call.bounds = Bounds{*call.low, *call.high};
        return ending_with(voxelize(ctx, call.points, call));
      });

  struct Pool : VoxelPoolOptions {
    TensorView points;
    std::optional<TensorView> features;
  };
  describe<Pool>("voxel_pool",
                 {NF_ARG(points), NF_ARG(voxel_size), NF_ARG(point_splits, .kind = Kind::splits),
                  NF_ARG(origin), NF_ARG(features),
                  NF_ARG(position, .choices = {{"mean", PoolPosition::mean},
                                               {"nearest", PoolPosition::nearest},
                                               {"center", PoolPosition::center}}),
                  NF_ARG(reduce, .choices = {{"mean", PoolFeatures::mean},
                                             {"nearest", PoolFeatures::nearest},
                                             {"max", PoolFeatures::max}}),
                  NF_ARG(capacity, .presence = Presence::added)},
                 {"pooled_points", "pooled_features?", "nearest?", "largest?", "coordinates",
                  "indices", "splits", "voxel_splits", "point_voxels", "overflow"},
                 [](const Context& ctx, const Pool& call) {
                   PooledVoxels out = voxel_pool(ctx, call.points, call.features, call);
                   return ending_with(std::move(out.voxels), out.points, out.features, out.nearest,
                                      out.largest);
                 });

  struct Sample : GridSubsampleOptions {
    TensorView points;
  };
  describe<Sample>("grid_subsample",
                   {NF_ARG(points), NF_ARG(voxel_size, .kind = Kind::numbers),
                    NF_ARG(point_splits, .kind = Kind::splits), NF_ARG(features), NF_ARG(labels),
                    NF_ARG(max_voxels), NF_ARG(capacity, .presence = Presence::added)},
                   {"pooled_points", "pooled_features?", "pooled_labels?", "coordinates", "indices",
                    "splits", "voxel_splits", "point_voxels", "overflow"},
                   [](const Context& ctx, const Sample& call) {
                     Subsample out = grid_subsample(ctx, call.points, call);
                     return ending_with(std::move(out.voxels), out.points, out.features,
                                        out.labels);
                   });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
