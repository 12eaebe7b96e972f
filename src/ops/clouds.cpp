#include "ops/clouds.h"

#include "core/backend.h"
#include "ops/prepare.h"

namespace nearfield {

void CloudsArgument::check(const Checker& check, BatchDims& dims, Dim& size) const {
  check.shape(name, *points, {size, dims.dim}, dims.dense_batch());
  check.floating(name, *points);
  if (*dims.dim < 1) check.fail(name, " must have at least 1 coordinate, got ", points->shape());
  if (points->size() / *dims.dim > kMaxPoints) {
    check.fail(name, " must have at most ", kMaxPoints, " rows, got ", points->shape());
  }
  if (const std::optional<TensorView>& given = *splits) {
    if (dims.dense) {
      check.fail(splits_name, " needs ", name, " of shape (num, dim), got ", points->shape());
    }
    check.shape(splits_name, *given, {dims.num_splits});
    check.index_dtype(splits_name, given->dtype());
    // No clouds can hold no points.
    check.at_least(text("the length of ", splits_name).c_str(), given->size(), *size > 0 ? 2 : 1);
  }
}

CloudsArgs CloudsArgument::pack(const Context& ctx, ValueChecks* values) const {
  CloudsArgs args{.points = prepare(ctx, *points, compute_dtype(points->dtype())),
                  .size = points->size() / points->shape(-1),
                  .num_clouds = points->ndim() == 3 ? points->shape(0) : 1,
                  .splits = prepare(ctx, *splits, int64)};
  if (args.splits) {
    args.num_clouds = args.splits->size() - 1;
    if (values != nullptr) values->require(splits_name, *args.splits, Rule::splits, args.size);
  }
  return args;
}

void screen_splits(const Context& ctx, CloudsArgs& clouds, bool into_last) {
  if (!clouds.splits) return;
  clouds.num_clouds += 2;
  const Tensor screened = ctx.empty({clouds.num_clouds + 1}, int64);
  ops_for(ctx).screen_splits(ctx, *clouds.splits, clouds.size, into_last, screened);
  clouds.splits = screened;
}

void screen_splits(const Context& ctx, CloudsArgs& points, std::optional<CloudsArgs>& queries) {
  if (!points.splits) return;
  if (!queries) queries = points;
  screen_splits(ctx, points, false);
  screen_splits(ctx, *queries, true);
}

}  // namespace nearfield
