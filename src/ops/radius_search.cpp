#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/search.h"
#include "ops/clouds.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"

namespace nearfield {
namespace {

void check_options(const Checker& check, const RadiusSearchOptions& options, bool has_queries) {
  check.index_dtype("index_dtype", options.index_dtype);
  if (options.max_neighbors) check.at_least("max_neighbors", *options.max_neighbors, 0);
  if (options.capacity) check.at_least("capacity", *options.capacity, 0);
  if (has_queries && options.exclude_self) {
    check.fail(
        "exclude_self goes by index and needs the points as their own queries; "
        "with separate queries, use exclude_coincident");
  }
  if (!has_queries && options.query_splits) check.fail("query_splits needs queries");
  if (has_queries && options.point_splits.has_value() != options.query_splits.has_value()) {
    check.fail("point_splits and query_splits must be given together, got only ",
               options.point_splits ? "point_splits" : "query_splits");
  }
}

void check_radius(const Checker& check, const RadiusSearchOptions& options, BatchDims& dims,
                  Dim& num_queries) {
  if (const auto* radii = std::get_if<TensorView>(&options.radius)) {
    check.shape("radius", *radii, {num_queries}, dims.dense_batch());
    check.floating("radius", *radii);
  } else if (const auto* radius = std::get_if<double>(&options.radius)) {
    if (!(*radius >= 0)) check.fail("radius must not be negative or NaN, got ", *radius);
  } else {
    check.fail("radius must be set");
  }
}

Neighbors search(const Context& ctx, const TensorView& points, const TensorView* queries,
                 const RadiusSearchOptions& options) {
  const Checker check("radius_search", ctx);
  const CloudsArgument point_set{"points", &points, "point_splits", &options.point_splits};
  const CloudsArgument query_set{"queries", queries, "query_splits", &options.query_splits};
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  Dim num_queries{.name = "num_queries"};
  point_set.check(check, dims, num_points);
  if (queries != nullptr) {
    query_set.check(check, dims, num_queries);
    check.same_dtype("queries", *queries, "points", points);
  }
  check_options(check, options, queries != nullptr);
  check_radius(check, options, dims, queries != nullptr ? num_queries : num_points);

  return check.run([&] {
    ValueChecks values(check);
    ValueChecks* checked = options.check ? &values : nullptr;
    RadiusSearchArgs args;
    args.points = point_set.pack(ctx, checked);
    if (queries != nullptr) args.queries = query_set.pack(ctx, checked);
    if (const auto* radii = std::get_if<TensorView>(&options.radius)) {
      args.radii = prepare(ctx, *radii, args.points.points.dtype());
      if (options.check) values.require("radius", *args.radii, Rule::non_negative);
    } else {
      args.radius = std::get<double>(options.radius);
    }
    args.local_indices = dims.dense;
    args.options = &options;
    values.finish();

    Neighbors found = ops_for(ctx).radius_search(ctx, args);
    found.index_bound = *num_points;
    found.num_clouds = dims.dense ? *dims.batch : 1;
    return found;
  });
}

}  // namespace

Neighbors radius_search(const Context& ctx, const TensorView& points, const TensorView& queries,
                        const RadiusSearchOptions& options) {
  return search(ctx, points, &queries, options);
}

Neighbors radius_search(const Context& ctx, const TensorView& points,
                        const RadiusSearchOptions& options) {
  return search(ctx, points, nullptr, options);
}

}  // namespace nearfield
