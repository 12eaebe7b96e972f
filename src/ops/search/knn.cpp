#include "nearfield/knn.h"

#include <limits>
#include <utility>

#include "core/backend.h"
#include "ops/prepare.h"
#include "ops/search/description.h"
#include "ops/search/request.h"

namespace nearfield {

KnnResult search_nearest(const Context& ctx, SearchRequest request, const KnnBuffers* out,
                         const KnnOptions& options) {
  const Checker check("knn", ctx);
  request.take(options);
  request.radius_name = "max_radius";
  request.radius = options.max_radius;
  if (options.max_radius.index() == 0) request.radius = std::numeric_limits<double>::infinity();
  request.take_box(options);
  const CheckedSearch search(check, std::move(request));
  check.at_least("k", options.k, 1);
  const Shape shape = search.row_shape({options.k});
  const Shape shift_shape = search.row_shape({options.k, search.dim()});
  if (out != nullptr) {
    OutputChecks outputs = search.output_checks();
    outputs.require("out.indices", out->indices, shape, options.index_dtype);
    outputs.require_if(options.return_distances, "return_distances", "out.distances",
                       out->distances, shape, search.distance_dtype());
    outputs.require_if(options.box.has_value(), "box", "out.shifts", out->shifts, shift_shape,
                       int32);
  }

  return check.run([&] {
    SelectArgs args;
    search.pack(args);
    args.k = options.k;
    args.take_root = options.return_distances && options.metric == Metric::l2 && !options.squared;
    const bool given = out != nullptr;
    args.indices = output(ctx, given ? &out->indices : nullptr, shape, options.index_dtype);
    if (options.return_distances) {
      args.distances =
          output(ctx, given ? tensor_in(out->distances) : nullptr, shape, search.distance_dtype());
    }
    if (args.box) {
      args.shifts = output(ctx, given ? tensor_in(out->shifts) : nullptr, shift_shape, int32);
    }
    const OpTable& ops = ops_for(ctx);
    if (search.num_rows() > 0) (args.box ? ops.periodic_knn : ops.knn)(ctx, args);
    return KnnResult{.indices = args.indices,
                     .distances = args.distances,
                     .shifts = args.shifts,
                     .index_bound = search.cloud_size()};
  });
}

KnnResult knn(const Context& ctx, const TensorView& points, const TensorView& queries,
              const KnnOptions& options) {
  return search_nearest(ctx, {&points, &queries}, nullptr, options);
}

KnnResult knn(const Context& ctx, const TensorView& points, const KnnOptions& options) {
  return search_nearest(ctx, {&points, nullptr}, nullptr, options);
}

KnnResult knn_into(const Context& ctx, const TensorView& points, const TensorView& queries,
                   const KnnBuffers& out, const KnnOptions& options) {
  return search_nearest(ctx, {&points, &queries}, &out, options);
}

KnnResult knn_into(const Context& ctx, const TensorView& points, const KnnBuffers& out,
                   const KnnOptions& options) {
  return search_nearest(ctx, {&points, nullptr}, &out, options);
}

Neighbors to_neighbors(const Context& ctx, const KnnResult& found) {
  const Checker check("to_neighbors", ctx);
  BatchDims dims{.dense = found.indices.ndim() == 3};
  Dim num_queries{.name = "num_queries"};
  Dim k{.name = "k"};
  check.shape("indices", found.indices, {num_queries, k}, dims.dense_batch());
  check.index_dtype("indices", found.indices.dtype());
  if (found.distances)
    check.shape("distances", *found.distances, {num_queries, k}, dims.dense_batch());
  if (found.shifts)
    check.shape("shifts", *found.shifts, {num_queries, k, dims.dim}, dims.dense_batch());

  return check.run([&] {
    Neighbors list;
    const int64_t num_clouds = dims.dense ? *dims.batch : 1;
    const int64_t num_rows = num_clouds * *num_queries;
    const int64_t num_pairs = found.indices.size();
    list.indices = reshaped(ctx, found.indices, {num_pairs});
    if (found.distances) list.distances = reshaped(ctx, *found.distances, {num_pairs});
    if (found.shifts) list.shifts = reshaped(ctx, *found.shifts, {num_pairs, *dims.dim});
    list.splits = ctx.empty({num_rows + 1}, int64);
    list.counts = ctx.empty({num_rows}, int64);
    list.overflow = ctx.empty({}, int64);
    ops_for(ctx).even_splits(ctx, *k, list.splits);
    ops_for(ctx).count_rows(ctx, list.splits, list.counts, list.overflow);
    list.index_bound = found.index_bound;
    list.num_clouds = num_clouds;
    return list;
  });
}

namespace {

void describe_ops() {
  struct Call : KnnOptions, SearchSets {};
  describe<Call>(
      "knn",
      registry::join<Call>({{NF_ARG(points), NF_ARG(queries), NF_ARG(k),
                             NF_ARG(max_radius, .presence = Presence::optional)},
                            distance_members<Call>(),
                            search_members<Call>(),
                            added_members<Call>()}),
      {"distances?", "indices", "shifts?"}, [](const Context& ctx, const Call& call) {
        KnnResult found = call.search(
            [&](const auto& index, const auto&... sets) { return index.knn(ctx, sets..., call); },
            [&](const auto&... sets) { return knn(ctx, sets..., call); });
        return results(std::move(found.distances), std::move(found.indices),
                       std::move(found.shifts));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
