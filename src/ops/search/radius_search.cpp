#include <utility>

#include "core/backend.h"
#include "nearfield/search.h"
#include "ops/search/description.h"
#include "ops/search/request.h"

namespace nearfield {
namespace {

void check_buffers(const CheckedSearch& search, const NeighborBuffers& out,
                   const RadiusSearchOptions& options) {
  const int64_t capacity = options.capacity.value_or(0);
  OutputChecks outputs = search.output_checks();
  outputs.require("out.indices", out.indices, {capacity}, options.index_dtype);
  outputs.require("out.splits", out.splits, {search.num_rows() + 1}, int64);
  outputs.require("out.counts", out.counts, {search.num_rows()}, int64);
  outputs.require("out.overflow", out.overflow, {}, int64);
  outputs.require_if(options.return_distances, "return_distances", "out.distances", out.distances,
                     {capacity}, search.distance_dtype());
  outputs.require_if(options.box.has_value(), "box", "out.shifts", out.shifts,
                     {capacity, search.dim()}, int32);
}

}  // namespace

Neighbors search_radius(const Context& ctx, SearchRequest request, const NeighborBuffers* out,
                        const RadiusSearchOptions& given) {
  const Checker check("radius_search", ctx);
  RadiusSearchOptions options = given;
  if (out != nullptr) options.capacity = options.capacity.value_or(out->indices.size());
  request.take(options);
  request.radius = options.radius;
  request.half = options.half;
  request.take_box(options);
  const CheckedSearch search(check, std::move(request));
  if (options.max_neighbors) check.at_least("max_neighbors", *options.max_neighbors, 0);
  if (options.capacity) check.at_least("capacity", *options.capacity, 0);
  if (out != nullptr) check_buffers(search, *out, options);

  return check.run([&] {
    RadiusSearchArgs args;
    search.pack(args);
    args.strict = options.strict;
    args.out = out;
    args.options = &options;
    const OpTable& ops = ops_for(ctx);
    Neighbors found = (args.box ? ops.periodic_radius_search : ops.radius_search)(ctx, args);
    found.index_bound = search.cloud_size();
    found.num_clouds = search.dense_clouds();
    return found;
  });
}

Neighbors radius_search(const Context& ctx, const TensorView& points, const TensorView& queries,
                        const RadiusSearchOptions& options) {
  return search_radius(ctx, {&points, &queries}, nullptr, options);
}

Neighbors radius_search(const Context& ctx, const TensorView& points,
                        const RadiusSearchOptions& options) {
  return search_radius(ctx, {&points, nullptr}, nullptr, options);
}

Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                             const TensorView& queries, const NeighborBuffers& out,
                             const RadiusSearchOptions& options) {
  return search_radius(ctx, {&points, &queries}, &out, options);
}

Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                             const NeighborBuffers& out, const RadiusSearchOptions& options) {
  return search_radius(ctx, {&points, nullptr}, &out, options);
}

namespace {

void describe_ops() {
  struct Call : RadiusSearchOptions, SearchSets {};
  describe<Call>(
      "radius_search",
      registry::join<Call>({{NF_ARG(points), NF_ARG(queries), NF_ARG(radius), NF_ARG(max_neighbors),
                             NF_ARG(sort, .choices = {{nullptr, Sort::none},
                                                      {"index", Sort::index},
                                                      {"distance", Sort::distance}}),
                             NF_ARG(capacity), NF_ARG(half), NF_ARG(strict)},
                            distance_members<Call>(),
                            search_members<Call>(),
                            added_members<Call>()}),
      {"distances?", "indices", "shifts?", "splits", "counts", "overflow"},
      [](const Context& ctx, const Call& call) {
        Neighbors found = call.search(
            [&](const auto& index, const auto&... sets) {
              return index.radius_search(ctx, sets..., call);
            },
            [&](const auto&... sets) { return radius_search(ctx, sets..., call); });
        return results(std::move(found.distances), std::move(found.indices),
                       std::move(found.shifts), std::move(found.splits), std::move(found.counts),
                       std::move(found.overflow));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
