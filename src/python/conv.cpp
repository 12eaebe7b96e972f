#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <array>
#include <tuple>
#include <variant>

#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

/// Indices, splits, index bound and number of clouds.
using NeighborFields = std::tuple<Tensor, Tensor, int64_t, std::optional<int64_t>>;

nb::object python_continuous_conv(const Context& ctx, const Tensor& features, const Tensor& filters,
                                  const Tensor& points, const Tensor& out_points,
                                  NeighborFields fields, const std::variant<double, Tensor>& extent,
                                  nb::handle mapping, nb::handle interpolation, bool align_corners,
                                  bool normalize,
                                  const std::variant<Tensor, std::array<double, 3>>& offset,
                                  const Tensor* inp_importance, const Tensor* neighbors_importance,
                                  nb::handle window, bool allow_tf32, bool check) {
  constexpr const char* kOp = "continuous_conv";
  ContinuousConvOptions options{
      .coordinate_mapping = choose<CoordinateMapping>(
          kOp, "coordinate_mapping", mapping,
          {{"ball_to_cube_volume_preserving", CoordinateMapping::ball_to_cube_volume_preserving},
           {"ball_to_cube_radial", CoordinateMapping::ball_to_cube_radial},
           {"identity", CoordinateMapping::identity}}),
      .interpolation =
          choose<Interpolation>(kOp, "interpolation", interpolation,
                                {{"linear", Interpolation::linear},
                                 {"linear_border", Interpolation::linear_border},
                                 {"nearest_neighbor", Interpolation::nearest_neighbor}}),
      .align_corners = align_corners,
      .normalize = normalize,
      .inp_importance = view_of(inp_importance),
      .neighbors_importance = view_of(neighbors_importance),
      .window = choose<Window>(kOp, "window", window,
                               {{nullptr, Window::none}, {"poly6", Window::poly6}}),
      .allow_tf32 = allow_tf32,
      .check = check};
  std::visit([&](const auto& value) { options.extent = value; }, extent);
  std::visit([&](const auto& value) { options.offset = value; }, offset);
  Neighbors list;
  std::tie(list.indices, list.splits, list.index_bound, list.num_clouds) = std::move(fields);
  return to_python(without_gil(
      [&] { return continuous_conv(ctx, features, filters, points, out_points, list, options); }));
}

}  // namespace

void bind_conv(nb::module_& module) {
  module.def("continuous_conv", python_continuous_conv, "ctx"_a, "features"_a, "filters"_a,
             "points"_a, "out_points"_a, "neighbors"_a, "extent"_a, "coordinate_mapping"_a.none(),
             "interpolation"_a.none(), "align_corners"_a, "normalize"_a, "offset"_a,
             "inp_importance"_a.none(), "neighbors_importance"_a.none(), "window"_a.none(),
             "allow_tf32"_a, "check"_a);
}

}  // namespace nearfield::python
