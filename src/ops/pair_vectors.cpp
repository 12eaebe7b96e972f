#include "core/backend.h"
#include "nearfield/grouping.h"
#include "ops/neighbor_checks.h"
#include "ops/prepare.h"
#include "ops/search/request.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

void check_shifts(const Checker& check, const Neighbors& neighbors,
                  const std::optional<TensorView>& box, BatchDims& dims, Dim& num_pairs) {
  if (box.has_value() != neighbors.shifts.has_value()) {
    check.fail("box must be given if and only if neighbors has shifts, got ",
               box ? "a box without shifts" : "shifts without a box");
  }
  if (!box || !neighbors.shifts) return;
  check_box(check, *box, dims);
  check.shape("shifts", *neighbors.shifts, {num_pairs, dims.dim});
  if (neighbors.shifts->dtype() != int32) {
    check.fail<TypeError>("shifts must be int32, got ", neighbors.shifts->dtype());
  }
}

/// Allocates the result if `out` is null.
Tensor vectors_of(const Context& ctx, const TensorView& points, const TensorView& queries,
                  const Neighbors& neighbors, const TensorView* out,
                  const PairVectorsOptions& options) {
  const Checker check("pair_vectors", ctx);
  const std::optional<TensorView> no_splits;
  const CloudsArgument point_set{"points", &points, "point_splits", &no_splits};
  const CloudsArgument query_set{"queries", &queries, "query_splits", &options.query_splits};
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  Dim num_queries{.name = "num_queries"};
  Dim num_pairs{.name = "num_pairs"};
  point_set.check(check, dims, num_points);
  query_set.check(check, dims, num_queries);
  check.same_precision("queries", queries, "points", points);
  check_neighbor_list(check, neighbors.indices, neighbors.splits, num_pairs);
  const int64_t num_clouds = dims.dense ? *dims.batch : 1;
  if (neighbors.num_clouds.value_or(num_clouds) != num_clouds ||
      neighbors.splits.size() - 1 != num_clouds * *num_queries) {
    check.fail("neighbors must have a row for each of the queries ", queries.shape(), ", got ",
               neighbors.splits.size() - 1, " rows in ", neighbors.num_clouds.value_or(1),
               " clouds");
  }
  if (neighbors.index_bound > *num_points) {
    check.fail<IndexError>("neighbors must point into the ", *num_points,
                           " points, got indices up to ", neighbors.index_bound - 1);
  }
  check_shifts(check, neighbors, options.box, dims, num_pairs);
  const Shape shape{*num_pairs, *dims.dim};
  const DType dtype = compute_dtype(points.dtype());
  if (out != nullptr) {
    OutputChecks(check, {{"points", &points},
                         {"queries", &queries},
                         {"indices", &neighbors.indices},
                         {"splits", &neighbors.splits},
                         {"shifts", neighbors.shifts ? &*neighbors.shifts : nullptr},
                         {"box", tensor_in(options.box)},
                         {"query_splits", tensor_in(options.query_splits)}})
        .require("out", *out, shape, dtype);
  }

  return check.run([&] {
    PairVectorsArgs args{.points = point_set.pack(ctx, nullptr),
                         .queries = query_set.pack(ctx, nullptr),
                         .local_indices = dims.dense,
                         .indices = prepare(ctx, neighbors.indices, neighbors.indices.dtype()),
                         .splits = prepare(ctx, neighbors.splits, int64),
                         .shifts = prepare(ctx, std::optional<TensorView>(neighbors.shifts), int32),
                         .box = {}};
    if (options.box) args.box = pack_box(ctx, *options.box, dtype);
    Tensor vectors = output(ctx, out, shape, dtype);
    ops_for(ctx).pair_vectors(ctx, args, vectors);
    return vectors;
  });
}

}  // namespace

Tensor pair_vectors(const Context& ctx, const TensorView& points, const TensorView& queries,
                    const Neighbors& neighbors, const PairVectorsOptions& options) {
  return vectors_of(ctx, points, queries, neighbors, nullptr, options);
}

void pair_vectors_into(const Context& ctx, const TensorView& points, const TensorView& queries,
                       const Neighbors& neighbors, const TensorView& out,
                       const PairVectorsOptions& options) {
  vectors_of(ctx, points, queries, neighbors, &out, options);
}

namespace {

void describe_ops() {
  struct Call : PairVectorsOptions {
    TensorView points, queries;
    Neighbors neighbors;
  };
  describe<Call>(
      "pair_vectors",
      {NF_ARG(points), NF_ARG(queries), NF_ARG(neighbors, .kind = Kind::periodic_list),
       NF_ARG(box, .kind = Kind::box), NF_ARG(query_splits, .kind = Kind::splits)},
      {"out"}, [](const Context& ctx, const Call& call) {
        return results(pair_vectors(ctx, call.points, call.queries, call.neighbors, call));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
