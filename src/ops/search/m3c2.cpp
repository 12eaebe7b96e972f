#include "nearfield/m3c2.h"

#include <algorithm>
#include <cmath>

#include "core/backend.h"
#include "nearfield/copy.h"
#include "ops/prepare.h"
#include "ops/search/request.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// Beyond these, float32 has no room for the squares.
void check_length(const Checker& check, const char* name, double value, double least = 1e-15) {
  if (std::isnan(value) || value < least || value > 1e15)
    check.fail(name, " must be from ", least, " to 1e15, got ", value);
}

void check_arguments(const Checker& check, const TensorView& points, const TensorView& reference,
                     const M3c2Options& options) {
  const auto check_set = [&](const char* name, const TensorView& set, Dim& count) {
    check.shape(name, set, {count, 3});
    check.floating(name, set);
    check.same_precision(name, set, "points", points);
  };
  Dim num_points{.name = "num_points"};
  Dim num_reference{.name = "num_reference"};
  Dim num_cores{.name = "num_core_points"};
  check_set("points", points, num_points);
  check_set("reference", reference, num_reference);
  if (options.core_points) check_set("core_points", *options.core_points, num_cores);
  if (options.normals.has_value() == options.normal_radius.has_value())
    check.fail("one of normal_radius and normals must be given, got ", options.normals ? 2 : 0);
  if (options.normals) {
    check.shape("normals", *options.normals, {options.core_points ? num_cores : num_points, 3});
    check.floating("normals", *options.normals);
    if (options.viewpoint) check.fail("given normals are not turned, so orient must be 'up'");
  }
  if (options.normal_radius) check_length(check, "normal_radius", *options.normal_radius);
  check_length(check, "cylinder_radius", options.cylinder_radius);
  check_length(check, "max_distance", options.max_distance);
  check_length(check, "registration_error", options.registration_error, 0);
  for (const double coordinate : options.viewpoint.value_or(std::array<double, 3>{})) {
    if (!std::isfinite(coordinate)) check.fail("the viewpoint must be finite, got ", coordinate);
  }
}

Tensor normals_at(const Context& ctx, const TensorView& reference, const TensorView& cores,
                  const M3c2Options& options) {
  if (options.normals)
    return copy(ctx, prepare(ctx, *options.normals, compute_dtype(cores.dtype())));
  return geometric_features(ctx, reference, cores,
                            {.radius = options.normal_radius,
                             .features = {Feature::normal},
                             .min_neighbors = 3,
                             .viewpoint = options.viewpoint})
      .at(Feature::normal);
}

}  // namespace

M3c2Result m3c2(const Context& ctx, const TensorView& points, const TensorView& reference,
                const M3c2Options& options) {
  const Checker check("m3c2", ctx);
  check_arguments(check, points, reference, options);
  const TensorView* given = tensor_in(options.core_points);
  const TensorView& cores = given != nullptr ? *given : points;
  const CheckedSearch compared(check, {.points = &points, .queries = given, .radius = 0.0});
  const CheckedSearch earlier(check, {.points = &reference, .queries = &cores, .radius = 0.0});

  return check.run([&] {
    M3c2Args args{.compared = {},
                  .reference = {},
                  .radius = options.cylinder_radius,
                  .half_length = std::max(options.max_distance, options.cylinder_radius),
                  .registration_error = options.registration_error,
                  .out = {}};
    const auto column = [&](DType dtype) { return ctx.empty(compared.row_shape(), dtype); };
    const DType real = compared.distance_dtype();
    args.out = {.distance = column(real),
                .lod = column(real),
                .significant = column(boolean),
                .normal = normals_at(ctx, reference, cores, options),
                .count = column(int32),
                .reference_count = column(int32),
                .spread = column(real),
                .reference_spread = column(real)};
    compared.pack(args.compared);
    earlier.pack(args.reference);
    if (compared.num_rows() > 0) ops_for(ctx).m3c2(ctx, args);
    return args.out;
  });
}

namespace {

void describe_ops() {
  struct Call : M3c2Options {
    TensorView points, reference;
  };
  describe<Call>(
      "m3c2",
      {NF_ARG(points), NF_ARG(reference), NF_ARG(core_points), NF_ARG(normals),
       NF_ARG(normal_radius, .kind = Kind::number), NF_ARG(cylinder_radius), NF_ARG(max_distance),
       NF_ARG(registration_error), NF_ARG(viewpoint, .kind = Kind::numbers)},
      {"distance", "lod", "significant", "normal", "count", "reference_count", "spread",
       "reference_spread"},
      [](const Context& ctx, const Call& call) {
        const M3c2Result found = m3c2(ctx, call.points, call.reference, call);
        return results(found.distance, found.lod, found.significant, found.normal, found.count,
                       found.reference_count, found.spread, found.reference_spread);
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
