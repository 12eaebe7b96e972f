#include "ops/conv/transpose.h"

#include <algorithm>

#include "core/backend.h"
#include "nearfield/indexing.h"
#include "ops/clouds.h"
#include "ops/neighbor_checks.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {

TransposedList transpose_list(const Checker& check, const TensorView& indices,
                              const TensorView& splits, int64_t num_points, int64_t num_clouds,
                              DType index_dtype, const std::optional<Tensor>& cargo) {
  if (indices.size() > INT32_MAX) {
    check.fail("neighbors must have fewer than 2^31 pairs to be transposed, got ", indices.size());
  }
  const Context& ctx = check.context();
  TransposedList list{.indices = ctx.empty(indices.shape(), index_dtype),
                      .splits = ctx.empty({num_points + 1}, int64),
                      .order = ctx.empty(indices.shape(), cargo ? float32 : index_dtype)};
  ops_for(ctx).conv.transpose_list(ctx, indices, splits, std::max<int64_t>(num_clouds, 1), cargo,
                                   list);
  return list;
}

Transposition transpose(const Context& ctx, const Neighbors& neighbors,
                        const TransposeOptions& options) {
  const Checker check("transpose", ctx);
  Dim num_pairs{.name = "num_pairs"};
  check_neighbor_list(check, neighbors.indices, neighbors.splits, num_pairs);
  check_without_shifts(check, neighbors);
  if (neighbors.distances) check.shape("distances", *neighbors.distances, {num_pairs});
  if (!options.num_points && !neighbors.num_clouds && neighbors.index_bound == 0 &&
      *num_pairs > 0) {
    check.fail("num_points must be given for a list that is unchecked or has only unused slots");
  }
  const int64_t num_points = options.num_points.value_or(neighbors.index_bound);
  check.at_least("num_points", num_points, neighbors.index_bound);
  const int64_t num_rows = neighbors.splits.size() - 1;
  const int64_t num_clouds = neighbors.num_clouds.value_or(1);
  const int64_t divisor = std::max<int64_t>(num_clouds, 1);
  if (num_clouds < 0 || num_rows / divisor * num_clouds != num_rows) {
    check.fail("neighbors must have the same number of rows for each of ", num_clouds,
               " clouds, got ", num_rows, " in all");
  }
  if (num_points > kMaxPoints / divisor || num_rows > kMaxPoints) {
    check.fail("num_points and the rows of neighbors must be at most ", kMaxPoints,
               " over all clouds, got ", num_points, " a cloud and ", num_rows);
  }

  return check.run([&] {
    const DType dtype = neighbors.indices.dtype();
    const TransposedList list = transpose_list(check, prepare(ctx, neighbors.indices, dtype),
                                               prepare(ctx, neighbors.splits, int64),
                                               num_clouds * num_points, num_clouds, dtype);
    Neighbors result = make_neighbors(ctx, list.indices, list.splits, {.check = false});
    result.index_bound = num_rows / divisor;
    result.num_clouds = neighbors.num_clouds;
    if (neighbors.distances) {
      result.distances = index_get(ctx, *neighbors.distances, {list.order}, {.check = false});
    }
    return Transposition{.neighbors = result, .order = list.order};
  });
}

namespace {

void describe_ops() {
  struct Call : TransposeOptions {
    Neighbors neighbors;
  };
  describe<Call>("transpose", {NF_ARG(neighbors), NF_ARG(num_points)},
                 {"indices", "splits", "counts", "overflow", "order"},
                 [](const Context& ctx, const Call& call) {
                   auto [list, order] = transpose(ctx, call.neighbors, call);
                   return results(std::move(list.indices), std::move(list.splits),
                                  std::move(list.counts), std::move(list.overflow),
                                  std::move(order));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
