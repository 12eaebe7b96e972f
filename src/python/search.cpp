#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <type_traits>
#include <variant>
#include <vector>

#include "python/bindings.h"
#include "python/search_source.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

using Radius = std::variant<double, Tensor>;
using PerCloud = std::variant<int64_t, std::vector<int64_t>>;

/// Fills in what all searches share, from the tuple of `_search._shared`.
template <class Options>
void take_shared(const char* op, const nb::tuple& shared, Options& options) {
  options.point_splits = view_of(nb::cast<const Tensor*>(shared[0]));
  options.query_splits = view_of(nb::cast<const Tensor*>(shared[1]));
  options.index_dtype = index_dtype_named(op, shared[2]);
  options.metric = choose<Metric>(op, "metric", shared[3], kMetricNames);
  options.exclude_self = nb::cast<bool>(shared[4]);
  options.exclude_coincident = nb::cast<bool>(shared[5]);
  options.check = nb::cast<bool>(shared[6]);
}

nb::tuple python_radius_search(const Context& ctx, nb::handle source, const Tensor* queries,
                               const Radius& radius, std::optional<int64_t> max_neighbors,
                               nb::handle sort, std::optional<int64_t> capacity, bool half,
                               bool strict, bool squared, bool return_distances, const Tensor* box,
                               std::vector<bool> periodic, const nb::tuple& shared) {
  constexpr const char* kOp = "radius_search";
  RadiusSearchOptions options{.max_neighbors = max_neighbors,
                              .sort = choose<Sort>(kOp, "sort", sort, kSortNames),
                              .capacity = capacity,
                              .squared = squared,
                              .return_distances = return_distances,
                              .half = half,
                              .box = view_of(box),
                              .periodic = std::move(periodic),
                              .strict = strict};
  take_shared(kOp, shared, options);
  std::visit([&](const auto& value) { options.radius = value; }, radius);
  Neighbors found = search(
      source, queries,
      [&](const auto& index, const auto&... sets) {
        return index.radius_search(ctx, sets..., options);
      },
      [&](const auto&... sets) { return radius_search(ctx, sets..., options); });
  return nb::make_tuple(to_python(std::move(found.indices)), to_python(std::move(found.splits)),
                        to_python(std::move(found.distances)), to_python(std::move(found.shifts)),
                        to_python(std::move(found.counts)), to_python(std::move(found.overflow)),
                        found.index_bound, found.num_clouds);
}

nb::tuple python_knn(const Context& ctx, nb::handle source, const Tensor* queries, int64_t k,
                     const std::optional<Radius>& max_radius, bool squared, bool return_distances,
                     const Tensor* box, std::vector<bool> periodic, const nb::tuple& shared) {
  KnnOptions options{.k = k,
                     .squared = squared,
                     .return_distances = return_distances,
                     .box = view_of(box),
                     .periodic = std::move(periodic)};
  take_shared("knn", shared, options);
  if (max_radius) std::visit([&](const auto& value) { options.max_radius = value; }, *max_radius);
  KnnResult found = search(
      source, queries,
      [&](const auto& index, const auto&... sets) { return index.knn(ctx, sets..., options); },
      [&](const auto&... sets) { return knn(ctx, sets..., options); });
  return nb::make_tuple(to_python(std::move(found.indices)), to_python(std::move(found.distances)),
                        to_python(std::move(found.shifts)), found.index_bound);
}

nb::tuple python_ball_query(const Context& ctx, const Tensor& points, const Tensor* centers,
                            const Radius& radius, int64_t nsample, bool pad_with_first,
                            const nb::tuple& shared) {
  BallQueryOptions options{.nsample = nsample, .pad = pad_with_first ? Pad::first : Pad::minus_one};
  take_shared("ball_query", shared, options);
  std::visit([&](const auto& value) { options.radius = value; }, radius);
  BallQueryResult found = without_gil([&] {
    return centers != nullptr ? ball_query(ctx, points, *centers, options)
                              : ball_query(ctx, points, options);
  });
  return nb::make_tuple(to_python(std::move(found.indices)), to_python(std::move(found.counts)));
}

nb::object python_sample(const Context& ctx, const Tensor& points, PerCloud m, PerCloud start,
                         const Tensor* point_splits, nb::handle index_dtype, bool check,
                         bool distinct) {
  const FarthestPointOptions options{
      .m = std::move(m),
      .start = std::move(start),
      .point_splits = view_of(point_splits),
      .index_dtype = index_dtype_named("farthest_point_sample", index_dtype),
      .check = check,
      .distinct = distinct};
  return to_python(without_gil([&] { return farthest_point_sample(ctx, points, options); }));
}

void bind_lists(nb::module_& module) {
  module.def("make_neighbors", [](const Context& ctx, const Tensor& indices, const Tensor& splits,
                                  bool check) {
    Neighbors list =
        without_gil([&] { return make_neighbors(ctx, indices, splits, {.check = check}); });
    return nb::make_tuple(to_python(std::move(list.counts)), to_python(std::move(list.overflow)),
                          list.index_bound);
  });
  module.def("query_indices", [](const Context& ctx, const Tensor& indices, const Tensor& splits) {
    Neighbors list;
    list.indices = indices;
    list.splits = splits;
    return to_python(without_gil([&] { return query_indices(ctx, list); }));
  });
  module.def(
      "knn_as_list",
      [](const Context& ctx, const Tensor& indices, const std::optional<Tensor>& shifts) {
        const KnnResult found{.indices = indices, .distances = {}, .shifts = shifts};
        const Neighbors list = without_gil([&] { return to_neighbors(ctx, found); });
        return nb::make_tuple(list.indices, list.splits, list.shifts, list.num_clouds);
      },
      "ctx"_a, "indices"_a, "shifts"_a.none());
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("radius_search", python_radius_search, "ctx"_a, "source"_a, "queries"_a.none(),
             "radius"_a, "max_neighbors"_a.none(), "sort"_a.none(), "capacity"_a.none(), "half"_a,
             "strict"_a, "squared"_a, "return_distances"_a, "box"_a.none(), "periodic"_a,
             "shared"_a);
  module.def("knn", python_knn, "ctx"_a, "source"_a, "queries"_a.none(), "k"_a,
             "max_radius"_a.none(), "squared"_a, "return_distances"_a, "box"_a.none(), "periodic"_a,
             "shared"_a);
  module.def("ball_query", python_ball_query, "ctx"_a, "points"_a, "centers"_a.none(), "radius"_a,
             "nsample"_a, "pad_with_first"_a, "shared"_a);
  module.def("farthest_point_sample", python_sample, "ctx"_a, "points"_a, "m"_a, "start"_a,
             "point_splits"_a.none(), "index_dtype"_a.none(), "check"_a, "distinct"_a);
  nb::class_<SpatialIndex>(module, "SpatialIndex")
      .def(
          "__init__",
          [](SpatialIndex* self, const Context& ctx, const Tensor& points, const Tensor* splits) {
            without_gil(
                [&] { new (self) SpatialIndex(ctx, points, {.point_splits = view_of(splits)}); });
          },
          "ctx"_a, "points"_a, "point_splits"_a.none())
      .def("points", [](const SpatialIndex& self) { return to_python(self.points()); })
      .def("point_splits", [](const SpatialIndex& self) { return to_python(self.point_splits()); })
      .def("nbytes", &SpatialIndex::nbytes);
  bind_lists(module);
}

}  // namespace nearfield::python
