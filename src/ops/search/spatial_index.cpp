#include "nearfield/spatial_index.h"

#include <memory>

#include "core/backend.h"
#include "nearfield/copy.h"
#include "ops/search/request.h"
#include "ops/value_checks.h"

namespace nearfield {
namespace {

/// Packing only copies what is not in the right form yet.
Tensor owned(const Context& ctx, const Tensor& packed) {
  return packed.owner() != nullptr ? packed : copy(ctx, packed);
}

SearchRequest request_for(const Context& ctx, const detail::IndexData& index,
                          const TensorView* queries) {
  using detail::ContextAccess;
  if (ctx.stream() != index.home.stream() ||
      ContextAccess::sycl_chain(ctx) != ContextAccess::sycl_chain(index.home)) {
    index.used_elsewhere = true;
  }
  return {.points = &index.clouds.points, .queries = queries, .index = &index};
}

}  // namespace

detail::IndexData::~IndexData() {
  try {
    if (used_elsewhere) synchronize(home.device());
  } catch (const Error&) {
    return;  // The runtime is shutting down, or the next op reports its state.
  }
}

SpatialIndex::SpatialIndex(const Context& ctx, const TensorView& points,
                           const SpatialIndexOptions& options) {
  const Checker check("SpatialIndex", ctx);
  const CloudsArgument point_set{"points", &points, "point_splits", &options.point_splits};
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  point_set.check(check, dims, num_points);
  data_ = check.run([&] {
    auto data = std::make_shared<detail::IndexData>(ctx);
    ValueChecks values(check);
    CloudsArgs& clouds = data->clouds = point_set.pack(ctx, &values);
    values.finish();
    clouds.points = owned(ctx, clouds.points);
    if (clouds.splits) clouds.splits = owned(ctx, *clouds.splits);
    data->tree = ops_for(ctx).build_index(ctx, clouds);
    ctx.synchronize();
    return data;
  });
}

KnnResult SpatialIndex::knn(const Context& ctx, const TensorView& queries,
                            const KnnOptions& options) const {
  return search_nearest(ctx, request_for(ctx, *data_, &queries), nullptr, options);
}

KnnResult SpatialIndex::knn(const Context& ctx, const KnnOptions& options) const {
  return search_nearest(ctx, request_for(ctx, *data_, nullptr), nullptr, options);
}

KnnResult SpatialIndex::knn_into(const Context& ctx, const TensorView& queries,
                                 const KnnBuffers& out, const KnnOptions& options) const {
  return search_nearest(ctx, request_for(ctx, *data_, &queries), &out, options);
}

Neighbors SpatialIndex::radius_search(const Context& ctx, const TensorView& queries,
                                      const RadiusSearchOptions& options) const {
  return search_radius(ctx, request_for(ctx, *data_, &queries), nullptr, options);
}

Neighbors SpatialIndex::radius_search(const Context& ctx,
                                      const RadiusSearchOptions& options) const {
  return search_radius(ctx, request_for(ctx, *data_, nullptr), nullptr, options);
}

Neighbors SpatialIndex::radius_search_into(const Context& ctx, const TensorView& queries,
                                           const NeighborBuffers& out,
                                           const RadiusSearchOptions& options) const {
  return search_radius(ctx, request_for(ctx, *data_, &queries), &out, options);
}

Features SpatialIndex::geometric_features(const Context& ctx, const TensorView& queries,
                                          const FeatureOptions& options) const {
  return search_features(ctx, request_for(ctx, *data_, &queries), nullptr, options);
}

Features SpatialIndex::geometric_features(const Context& ctx, const FeatureOptions& options) const {
  return search_features(ctx, request_for(ctx, *data_, nullptr), nullptr, options);
}

const Tensor& SpatialIndex::points() const { return data_->clouds.points; }

const std::optional<Tensor>& SpatialIndex::point_splits() const { return data_->clouds.splits; }

int64_t SpatialIndex::nbytes() const {
  const std::optional<Tensor>& splits = point_splits();
  return points().nbytes() + (splits ? splits->nbytes() : 0) + data_->tree.bytes;
}

}  // namespace nearfield
