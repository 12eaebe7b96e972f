#include "xla/ops.h"

namespace nearfield::xla {
namespace {

template <class Options>
void take_shared(const Call& call, Options& options) {
  options.point_splits = call.optional_array("point_splits");
  options.query_splits = call.optional_array("query_splits");
  options.index_dtype = call.result("indices").dtype();
  options.metric = call.choose<Metric>("metric", kMetricNames);
  options.exclude_self = call.flag("exclude_self");
  options.exclude_coincident = call.flag("exclude_coincident");
  options.check = call.flag("check");
}

template <class Options>
void take_distances(const Call& call, Options& options) {
  options.squared = call.flag("squared");
  options.return_distances = call.flag("return_distances");
  options.box = call.optional_array("box");
  for (const int64_t flag : call.read<int64_t>(call.numbers("periodic"))) {
    options.periodic.push_back(flag != 0);
  }
}

/// Calls `search(points)` or `search(points, queries)`.
template <class Search>
void with_point_sets(const Call& call, std::string_view queries, Search search) {
  if (call.has(queries)) {
    search(call.array("points"), call.array(queries));
  } else {
    search(call.array("points"));
  }
}

std::variant<int64_t, std::vector<int64_t>> per_cloud(const Call& call, const std::string& name) {
  if (call.has(name)) return call.integer(name);
  const std::string list = name + "_list";
  const TensorView source =
      call.has(list) ? call.numbers(list) : TensorView(call.array(name + "_tensor"));
  std::vector<int64_t> values = call.read<int64_t>(source);
  if (source.ndim() == 0) return values.at(0);
  return values;
}

}  // namespace

void run_knn(const Call& call) {
  KnnOptions options{.k = call.integer("k"), .max_radius = call.number_or_array("max_radius")};
  take_shared(call, options);
  take_distances(call, options);
  const KnnBuffers out{.indices = call.result("indices"),
                       .distances = call.optional_result("distances"),
                       .shifts = call.optional_result("shifts")};
  with_point_sets(call, "queries",
                  [&](const auto&... sets) { knn_into(call.context(), sets..., out, options); });
}

void run_radius_search(const Call& call) {
  RadiusSearchOptions options{.radius = call.number_or_array("radius"),
                              .max_neighbors = call.optional_integer("max_neighbors"),
                              .sort = call.choose<Sort>("sort", kSortNames),
                              .half = call.flag("half")};
  options.strict = call.flag("strict");
  take_shared(call, options);
  take_distances(call, options);
  const Tensor splits = call.wide_result("splits");
  const Tensor counts = call.wide_result("counts");
  const Tensor overflow = call.wide_result("overflow");
  const NeighborBuffers out{.indices = call.result("indices"),
                            .splits = splits,
                            .distances = call.optional_result("distances"),
                            .counts = counts,
                            .overflow = overflow,
                            .shifts = call.optional_result("shifts")};
  with_point_sets(call, "queries", [&](const auto&... sets) {
    radius_search_into(call.context(), sets..., out, options);
  });
  call.deliver("splits", splits);
  call.deliver("counts", counts);
  call.deliver("overflow", overflow);
}

void run_ball_query(const Call& call) {
  BallQueryOptions options{.radius = call.number_or_array("radius"),
                           .nsample = call.integer("nsample"),
                           .pad = call.flag("pad_with_first") ? Pad::first : Pad::minus_one};
  take_shared(call, options);
  // The form that takes buffers needs separate centres, which would rule out `exclude_self`.
  with_point_sets(call, "centers", [&](const auto&... sets) {
    const BallQueryResult found = ball_query(call.context(), sets..., options);
    call.deliver("indices", found.indices);
    call.deliver("counts", found.counts);
  });
}

void run_farthest_point_sample(const Call& call) {
  const TensorView out = call.result("indices");
  farthest_point_sample_into(call.context(), call.array("points"), out,
                             {.m = per_cloud(call, "m"),
                              .start = per_cloud(call, "start"),
                              .point_splits = call.optional_array("point_splits"),
                              .index_dtype = out.dtype(),
                              .check = call.flag("check"),
                              .distinct = call.flag("distinct")});
}

}  // namespace nearfield::xla
