#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/search.h"
#include "ops/clouds.h"
#include "ops/outputs.h"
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

void check_buffers(const Checker& check, const TensorView& points, const TensorView* queries,
                   const NeighborBuffers& out, const RadiusSearchOptions& options) {
  const int64_t num_rows = (queries != nullptr ? *queries : points).size() / points.shape(-1);
  const Shape pairs{options.capacity.value_or(0)};
  OutputChecks outputs(check, {{"points", &points},
                               {"queries", queries},
                               {"radius", tensor_in(options.radius)},
                               {"point_splits", tensor_in(options.point_splits)},
                               {"query_splits", tensor_in(options.query_splits)}});
  outputs.require("out.indices", out.indices, pairs, options.index_dtype);
  outputs.require("out.splits", out.splits, {num_rows + 1}, int64);
  outputs.require("out.counts", out.counts, {num_rows}, int64);
  outputs.require("out.overflow", out.overflow, {}, int64);
  if (out.distances.has_value() != options.return_distances) {
    check.fail("out.distances must be given if and only if return_distances is set");
  }
  if (out.distances) {
    outputs.require("out.distances", *out.distances, pairs, compute_dtype(points.dtype()));
  }
}

/// Allocates the results if `out` is null.
Neighbors search(const Context& ctx, const TensorView& points, const TensorView* queries,
                 const NeighborBuffers* out, const RadiusSearchOptions& options) {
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
  if (out != nullptr) check_buffers(check, points, queries, *out, options);

  return check.run([&] {
    ValueChecks values(check);
    ValueChecks* checked = options.check ? &values : nullptr;
    RadiusSearchArgs args;
    args.points = point_set.pack(ctx, checked);
    if (queries != nullptr) args.queries = query_set.pack(ctx, checked);
    if (!options.check) screen_splits(ctx, args.points, args.queries);
    if (const auto* radii = std::get_if<TensorView>(&options.radius)) {
      args.radii = prepare(ctx, *radii, args.points.points.dtype());
      if (options.check) values.require("radius", *args.radii, Rule::non_negative);
    } else {
      args.radius = std::get<double>(options.radius);
    }
    args.local_indices = dims.dense;
    args.out = out;
    args.options = &options;
    values.finish();

    Neighbors found = ops_for(ctx).radius_search(ctx, args);
    found.index_bound = *num_points;
    found.num_clouds = dims.dense ? *dims.batch : 1;
    return found;
  });
}

RadiusSearchOptions with_capacity(RadiusSearchOptions options, const NeighborBuffers& out) {
  options.capacity = options.capacity.value_or(out.indices.size());
  return options;
}

}  // namespace

Neighbors radius_search(const Context& ctx, const TensorView& points, const TensorView& queries,
                        const RadiusSearchOptions& options) {
  return search(ctx, points, &queries, nullptr, options);
}

Neighbors radius_search(const Context& ctx, const TensorView& points,
                        const RadiusSearchOptions& options) {
  return search(ctx, points, nullptr, nullptr, options);
}

Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                             const TensorView& queries, const NeighborBuffers& out,
                             const RadiusSearchOptions& options) {
  return search(ctx, points, &queries, &out, with_capacity(options, out));
}

Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                             const NeighborBuffers& out, const RadiusSearchOptions& options) {
  return search(ctx, points, nullptr, &out, with_capacity(options, out));
}

}  // namespace nearfield
