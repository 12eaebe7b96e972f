#include <utility>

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

/// A list that fits its points, queries and box.
class CheckedPairs {
 public:
  CheckedPairs(const Checker& check, const TensorView& points, const TensorView& queries,
               const Neighbors& neighbors, const PairVectorsOptions& options)
      : point_set_{"points", &points, "point_splits", &no_splits_},
        query_set_{"queries", &queries, "query_splits", &options.query_splits},
        neighbors_(&neighbors),
        options_(&options),
        dims_{.dense = points.ndim() == 3} {
    Dim num_queries{.name = "num_queries"};
    point_set_.check(check, dims_, num_points_);
    query_set_.check(check, dims_, num_queries);
    check.same_precision("queries", queries, "points", points);
    check_neighbor_list(check, neighbors.indices, neighbors.splits, num_pairs_);
    if (neighbors.num_clouds.value_or(num_clouds()) != num_clouds() ||
        neighbors.splits.size() - 1 != num_clouds() * *num_queries) {
      check.fail("neighbors must have a row for each of the queries ", queries.shape(), ", got ",
                 neighbors.splits.size() - 1, " rows in ", neighbors.num_clouds.value_or(1),
                 " clouds");
    }
    if (neighbors.index_bound > *num_points_) {
      check.fail<IndexError>("neighbors must point into the ", *num_points_,
                             " points, got indices up to ", neighbors.index_bound - 1);
    }
    check_shifts(check, neighbors, options.box, dims_, num_pairs_);
  }

  [[nodiscard]] int64_t num_clouds() const { return dims_.dense ? *dims_.batch : 1; }
  [[nodiscard]] int64_t cloud_size() const { return *num_points_; }
  [[nodiscard]] Shape vectors_shape() const { return {*num_pairs_, *dims_.dim}; }

  [[nodiscard]] PairVectorsArgs pack(const Context& ctx) const {
    PairVectorsArgs args{
        .points = point_set_.pack(ctx, nullptr),
        .queries = query_set_.pack(ctx, nullptr),
        .local_indices = dims_.dense,
        .indices = prepare(ctx, neighbors_->indices, neighbors_->indices.dtype()),
        .splits = prepare(ctx, neighbors_->splits, int64),
        .shifts = prepare(ctx, std::optional<TensorView>(neighbors_->shifts), int32),
        .box = {}};
    if (options_->box) args.box = pack_box(ctx, *options_->box, args.points.points.dtype());
    return args;
  }

 private:
  std::optional<TensorView> no_splits_;
  CloudsArgument point_set_, query_set_;
  const Neighbors* neighbors_;
  const PairVectorsOptions* options_;
  BatchDims dims_;
  Dim num_points_{.name = "num_points"};
  Dim num_pairs_{.name = "num_pairs"};
};

/// Allocates the result if `out` is null.
Tensor vectors_of(const Context& ctx, const TensorView& points, const TensorView& queries,
                  const Neighbors& neighbors, const TensorView* out,
                  const PairVectorsOptions& options) {
  const Checker check("pair_vectors", ctx);
  const CheckedPairs pairs(check, points, queries, neighbors, options);
  const Shape shape = pairs.vectors_shape();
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
    const PairVectorsArgs args = pairs.pack(ctx);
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

Neighbors pairs_within(const Context& ctx, const TensorView& points, const TensorView& queries,
                       const Neighbors& neighbors, const PairsWithinOptions& options) {
  const Checker check("pairs_within", ctx);
  const CheckedPairs pairs(check, points, queries, neighbors, options);
  if (!(options.radius >= 0))
    check.fail("radius must not be negative or NaN, got ", options.radius);
  if (options.capacity) check.at_least("capacity", *options.capacity, 0);
  return check.run([&] {
    Neighbors found = ops_for(ctx).pairs_within(ctx, pairs.pack(ctx),
                                                {.radius = options.radius,
                                                 .capacity = options.capacity,
                                                 .index_dtype = neighbors.indices.dtype(),
                                                 .squared = options.squared,
                                                 .return_distances = options.return_distances});
    found.index_bound = pairs.cloud_size();
    found.num_clouds = pairs.num_clouds();
    return found;
  });
}

namespace {

/// It remembers the shape of its indices, which is [M, k] for the result of `knn`.
struct ShapedList : Neighbors {
  Shape shape;
};

void assign(const registry::Target& target, ShapedList& member, registry::Value& value) {
  member.shape = std::get<registry::ListValue>(value).indices.shape();
  registry::assign(target, static_cast<Neighbors&>(member), value);
}

void describe_ops() {
  struct Call : PairVectorsOptions {
    TensorView points, queries;
    ShapedList neighbors;
  };
  describe<Call>("pair_vectors",
                 {NF_ARG(points), NF_ARG(queries), NF_ARG(neighbors, .kind = Kind::periodic_list),
                  NF_ARG(box, .kind = Kind::box), NF_ARG(query_splits, .kind = Kind::splits)},
                 {"out"}, [](const Context& ctx, const Call& call) {
                   const Tensor vectors =
                       pair_vectors(ctx, call.points, call.queries, call.neighbors, call);
                   Shape shape = call.neighbors.shape;
                   shape.push_back(vectors.shape(1));
                   return results(reshaped(ctx, vectors, std::move(shape)));
                 });

  struct Within : PairsWithinOptions {
    TensorView points, queries;
    Neighbors neighbors;
  };
  describe<Within>("pairs_within",
                   {NF_ARG(points), NF_ARG(queries), NF_ARG(neighbors, .kind = Kind::periodic_list),
                    NF_ARG(radius), NF_ARG(capacity), NF_ARG(squared), NF_ARG(return_distances),
                    NF_ARG(box, .kind = Kind::box), NF_ARG(query_splits, .kind = Kind::splits)},
                   {"distances?", "indices", "shifts?", "splits", "counts", "overflow"},
                   [](const Context& ctx, const Within& call) {
                     Neighbors found =
                         pairs_within(ctx, call.points, call.queries, call.neighbors, call);
                     return results(std::move(found.distances), std::move(found.indices),
                                    std::move(found.shifts), std::move(found.splits),
                                    std::move(found.counts), std::move(found.overflow));
                   });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
