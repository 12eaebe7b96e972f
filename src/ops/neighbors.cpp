#include "nearfield/neighbors.h"

#include "core/backend.h"
#include "core/checker.h"
#include "ops/neighbor_checks.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"
#include "registry/describe.h"

namespace nearfield {

void check_neighbor_list(const Checker& check, const TensorView& indices, const TensorView& splits,
                         Dim& num_pairs) {
  Dim num_splits{.name = "num_rows + 1"};
  check.shape("indices", indices, {num_pairs});
  check.shape("splits", splits, {num_splits});
  check.index_dtype("indices", indices.dtype());
  check.index_dtype("splits", splits.dtype());
  check.at_least("the length of splits", *num_splits, 1);
}

Neighbors make_neighbors(const Context& ctx, const Tensor& indices, const Tensor& splits,
                         const NeighborsOptions& options) {
  const Checker checker("Neighbors", ctx);
  Dim num_pairs{.name = "num_pairs"};
  check_neighbor_list(checker, indices, splits, num_pairs);
  return checker.run([&] {
    Neighbors list;
    list.indices = indices;
    const Tensor packed_splits = prepare(ctx, splits, int64);
    list.splits = splits.dtype() == int64 ? splits : packed_splits;
    if (options.check) {
      ValueChecks values(checker);
      values.require("splits", packed_splits, Rule::open_splits, *num_pairs);
      values.require_indices(prepare(ctx, indices, indices.dtype()), packed_splits);
      values.finish();
      list.index_bound = std::min(values.largest_index(), INT64_MAX - 1) + 1;
    }
    list.counts = ctx.empty({splits.size() - 1}, int64);
    list.overflow = ctx.empty({}, int64);
    ops_for(ctx).count_rows(ctx, packed_splits, list.counts, list.overflow);
    return list;
  });
}

namespace {

/// Allocates the result if `given` is null.
Tensor number_rows(const Context& ctx, const Neighbors& neighbors, const TensorView* given) {
  const Checker check("query_indices", ctx);
  Dim num_pairs{.name = "num_pairs"};
  check_neighbor_list(check, neighbors.indices, neighbors.splits, num_pairs);
  if (neighbors.indices.dtype() == int32 && neighbors.splits.size() - 1 > INT32_MAX) {
    check.fail("int32 indices cannot number ", neighbors.splits.size() - 1, " rows");
  }
  const DType dtype = neighbors.indices.dtype();
  if (given != nullptr) {
    OutputChecks(check, {{"indices", &neighbors.indices}, {"splits", &neighbors.splits}})
        .require("out", *given, {*num_pairs}, dtype);
  }
  return check.run([&] {
    Tensor rows = output(ctx, given, {*num_pairs}, dtype);
    ops_for(ctx).query_indices(ctx, prepare(ctx, neighbors.splits, int64), rows);
    return rows;
  });
}

}  // namespace

Tensor query_indices(const Context& ctx, const Neighbors& neighbors) {
  return number_rows(ctx, neighbors, nullptr);
}

void query_indices_into(const Context& ctx, const Neighbors& neighbors, const TensorView& out) {
  number_rows(ctx, neighbors, &out);
}

namespace {

void describe_ops() {
  struct Make : NeighborsOptions {
    Tensor indices, splits;
  };
  describe<Make>({"make_neighbors", "Neighbors"}, {NF_ARG(indices), NF_ARG(splits), NF_ARG(check)},
                 {"counts", "overflow"}, [](const Context& ctx, const Make& call) {
                   Neighbors list = make_neighbors(ctx, call.indices, call.splits, call);
                   return results(std::move(list.counts), std::move(list.overflow),
                                  list.index_bound);
                 });

  struct Number {
    Neighbors neighbors;
  };
  describe<Number>("query_indices", {NF_ARG(neighbors, .kind = Kind::periodic_list)}, {"rows"},
                   [](const Context& ctx, const Number& call) {
                     return results(query_indices(ctx, call.neighbors));
                   });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
