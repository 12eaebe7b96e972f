#include "nearfield/voxel_query.h"

#include <algorithm>
#include <array>

#include "core/backend.h"
#include "core/checker.h"
#include "ops/clouds.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {

Tensor voxel_query(const Context& ctx, const TensorView& points, const TensorView& queries,
                   const TensorView& cells, const TensorView& table,
                   const VoxelQueryOptions& options) {
  const Checker check("voxel_query", ctx);
  Dim num_points{.name = "num_points"};
  Dim num_queries{.name = "num_queries"};
  std::array size{Dim{.name = "batch"}, Dim{.name = "x"}, Dim{.name = "y"}, Dim{.name = "z"}};
  check.shape("points", points, {num_points, 3});
  check.shape("queries", queries, {num_queries, 3});
  check.shape("cells", cells, {num_queries, 4});
  check.shape("table", table, {size[0], size[1], size[2], size[3]});
  check.floating("points", points);
  check.floating("queries", queries);
  check.same_precision("queries", queries, "points", points);
  check.index_dtype("cells", cells.dtype());
  check.index_dtype("table", table.dtype());
  check.at_least("nsample", options.nsample, 1);
  if (!(options.radius >= 0))
    check.fail("radius must not be negative or NaN, got ", options.radius);
  const size_t given = options.reach.size();
  if (given != 1 && given != 3) check.fail("reach must be 1 or 3 numbers, got ", given);
  std::array<int64_t, 3> reach{};
  for (size_t axis = 0; axis < 3; ++axis) {
    check.at_least("reach", options.reach[axis % given], 0);
    reach.at(axis) = std::min<int64_t>(options.reach[axis % given], kMaxPoints);
  }
  return check.run([&] {
    Tensor out = ctx.empty({*num_queries, options.nsample}, table.dtype());
    const DType real = compute_dtype(points.dtype());
    const int64_t worst = ops_for(ctx).voxel_query(ctx,
                                                   {.points = prepare(ctx, points, real),
                                                    .queries = prepare(ctx, queries, real),
                                                    .cells = prepare(ctx, cells, cells.dtype()),
                                                    .table = prepare(ctx, table, table.dtype()),
                                                    .reach = reach,
                                                    .radius = options.radius,
                                                    .check = options.check},
                                                   out);
    if (worst >= 0)
      check.fail<IndexError>("table must name one of ", *num_points, " points, got ", worst);
    return out;
  });
}

namespace {

void describe_ops() {
  struct Query : VoxelQueryOptions {
    TensorView points, queries, cells, table;
  };
  describe<Query>(
      "voxel_query",
      {NF_ARG(points), NF_ARG(queries), NF_ARG(cells), NF_ARG(table), NF_ARG(reach), NF_ARG(radius),
       NF_ARG(nsample), NF_ARG(check)},
      {"indices"}, [](const Context& ctx, const Query& call) {
        return results(voxel_query(ctx, call.points, call.queries, call.cells, call.table, call));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
