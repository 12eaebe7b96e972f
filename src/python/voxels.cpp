#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

nb::tuple arrays_of(Voxels voxels) {
  return nb::make_tuple(
      to_python(std::move(voxels.coordinates)), to_python(std::move(voxels.indices)),
      to_python(std::move(voxels.splits)), to_python(std::move(voxels.voxel_splits)),
      to_python(std::move(voxels.point_voxels)), to_python(std::move(voxels.overflow)));
}

nb::tuple python_voxelize(const Context& ctx, const Tensor& points, PerAxis voxel_size,
                          PerAxis origin, const std::optional<std::pair<PerAxis, PerAxis>>& bounds,
                          const Tensor* point_splits, std::optional<int64_t> max_points,
                          std::optional<int64_t> max_voxels, std::optional<int64_t> capacity,
                          nb::handle index_dtype, bool check) {
  VoxelizeOptions options{.voxel_size = std::move(voxel_size),
                          .origin = std::move(origin),
                          .point_splits = view_of(point_splits),
                          .max_points = max_points,
                          .max_voxels = max_voxels,
                          .capacity = capacity,
                          .index_dtype = index_dtype_named("voxelize", index_dtype),
                          .check = check};
  if (bounds) options.bounds = Bounds{bounds->first, bounds->second};
  return arrays_of(without_gil([&] { return voxelize(ctx, points, options); }));
}

nb::tuple python_voxel_pool(const Context& ctx, const Tensor& points, const Tensor* features,
                            PerAxis voxel_size, PerAxis origin, const Tensor* point_splits,
                            nb::handle position, nb::handle reduce) {
  const VoxelPoolOptions options{
      .voxel_size = std::move(voxel_size),
      .origin = std::move(origin),
      .point_splits = view_of(point_splits),
      .position = choose<PoolPosition>("voxel_pool", "position", position,
                                       {{"mean", PoolPosition::mean},
                                        {"nearest", PoolPosition::nearest},
                                        {"center", PoolPosition::center}}),
      .reduce = choose<PoolFeatures>("voxel_pool", "reduce", reduce,
                                     {{"mean", PoolFeatures::mean},
                                      {"nearest", PoolFeatures::nearest},
                                      {"max", PoolFeatures::max}})};
  PooledVoxels out =
      without_gil([&] { return voxel_pool(ctx, points, view_of(features), options); });
  return nb::make_tuple(arrays_of(std::move(out.voxels)), to_python(std::move(out.points)),
                        to_python(std::move(out.features)), to_python(std::move(out.nearest)),
                        to_python(std::move(out.largest)));
}

nb::tuple python_grid_subsample(const Context& ctx, const Tensor& points, double voxel_size,
                                const Tensor* features, const Tensor* labels,
                                const Tensor* point_splits, std::optional<int64_t> max_voxels) {
  const GridSubsampleOptions options{.voxel_size = voxel_size,
                                     .features = view_of(features),
                                     .labels = view_of(labels),
                                     .point_splits = view_of(point_splits),
                                     .max_voxels = max_voxels};
  Subsample out = without_gil([&] { return grid_subsample(ctx, points, options); });
  return nb::make_tuple(arrays_of(std::move(out.voxels)), to_python(std::move(out.points)),
                        to_python(std::move(out.features)), to_python(std::move(out.labels)));
}

}  // namespace

void bind_voxels(nb::module_& module) {
  module.def("voxelize", python_voxelize, "ctx"_a, "points"_a, "voxel_size"_a, "origin"_a,
             "bounds"_a.none(), "point_splits"_a.none(), "max_points"_a.none(),
             "max_voxels"_a.none(), "capacity"_a.none(), "index_dtype"_a.none(), "check"_a);
  module.def("voxel_pool", python_voxel_pool, "ctx"_a, "points"_a, "features"_a.none(),
             "voxel_size"_a, "origin"_a, "point_splits"_a.none(), "position"_a.none(),
             "reduce"_a.none());
  module.def("grid_subsample", python_grid_subsample, "ctx"_a, "points"_a, "voxel_size"_a,
             "features"_a.none(), "labels"_a.none(), "point_splits"_a.none(),
             "max_voxels"_a.none());
  module.def("trilinear_corners", [](const Context& ctx, const Tensor& points,
                                     std::array<int64_t, 3> size, bool check) {
    Corners out =
        without_gil([&] { return trilinear_corners(ctx, points, size, {.check = check}); });
    return nb::make_tuple(to_python(std::move(out.indices)), to_python(std::move(out.weights)));
  });
  module.def("devoxelize", [](const Context& ctx, const Tensor& grid, const Tensor& points,
                              bool check) {
    return to_python(without_gil([&] { return devoxelize(ctx, grid, points, {.check = check}); }));
  });
}

}  // namespace nearfield::python
