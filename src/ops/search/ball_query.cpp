#include "nearfield/ball_query.h"

#include <utility>

#include "core/backend.h"
#include "ops/search/description.h"
#include "ops/search/request.h"

namespace nearfield {
namespace {

/// Allocates the results if `indices` and `counts` are null.
BallQueryResult query_balls(const Context& ctx, SearchRequest request, const TensorView* indices,
                            const TensorView* counts, const BallQueryOptions& options) {
  const Checker check("ball_query", ctx);
  request.take(options);
  request.queries_name = "centers";
  request.radius = options.radius;
  const CheckedSearch search(check, std::move(request));
  check.at_least("nsample", options.nsample, 1);
  const Shape shape = search.row_shape({options.nsample});
  if (indices != nullptr) {
    OutputChecks outputs = search.output_checks();
    outputs.require("indices", *indices, shape, options.index_dtype);
    outputs.require("counts", *counts, search.row_shape(), int64);
  }

  return check.run([&] {
    SelectArgs args;
    search.pack(args);
    BallQueryResult found{.indices = output(ctx, indices, shape, options.index_dtype),
                          .counts = output(ctx, counts, search.row_shape(), int64)};
    args.strict = true;
    args.k = options.nsample;
    args.order = Sort::index;
    args.pad_with_first = options.pad == Pad::first;
    args.indices = found.indices;
    args.counts = found.counts;
    if (search.num_rows() > 0) ops_for(ctx).ball_query(ctx, args);
    return found;
  });
}

}  // namespace

BallQueryResult ball_query(const Context& ctx, const TensorView& points, const TensorView& centers,
                           const BallQueryOptions& options) {
  return query_balls(ctx, {&points, &centers}, nullptr, nullptr, options);
}

BallQueryResult ball_query(const Context& ctx, const TensorView& points,
                           const BallQueryOptions& options) {
  return query_balls(ctx, {&points, nullptr}, nullptr, nullptr, options);
}

void ball_query_into(const Context& ctx, const TensorView& points, const TensorView& centers,
                     const TensorView& indices, const TensorView& counts,
                     const BallQueryOptions& options) {
  query_balls(ctx, {&points, &centers}, &indices, &counts, options);
}

namespace {

void describe_ops() {
  struct Call : BallQueryOptions {
    TensorView points;
    std::optional<TensorView> centers;
    bool pad_with_first;
  };
  describe<Call>("ball_query",
                 registry::join<Call>({{NF_ARG(points), NF_ARG(centers), NF_ARG(radius),
                                        NF_ARG(nsample), NF_ARG(pad_with_first)},
                                       search_members<Call>()}),
                 {"indices", "counts"}, [](const Context& ctx, Call& call) {
                   call.pad = call.pad_with_first ? Pad::first : Pad::minus_one;
                   auto [indices, counts] = call.centers
                                                ? ball_query(ctx, call.points, *call.centers, call)
                                                : ball_query(ctx, call.points, call);
                   return results(std::move(indices), std::move(counts));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
