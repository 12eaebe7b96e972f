#include <nanobind/stl/variant.h>

#include <variant>

#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

nb::tuple python_radius_search(const Context& ctx, const Tensor& points, const Tensor* queries,
                               const std::variant<double, Tensor>& radius,
                               std::optional<int64_t> max_neighbors, nb::handle sort,
                               std::optional<int64_t> capacity, const Tensor* point_splits,
                               const Tensor* query_splits, nb::handle index_dtype,
                               nb::handle metric, bool squared, bool return_distances,
                               bool exclude_self, bool exclude_coincident, bool check) {
  constexpr const char* kOp = "radius_search";
  RadiusSearchOptions options{
      .max_neighbors = max_neighbors,
      .sort = choose<Sort>(
          kOp, "sort", sort,
          {{nullptr, Sort::none}, {"index", Sort::index}, {"distance", Sort::distance}}),
      .capacity = capacity,
      .point_splits = view_of(point_splits),
      .query_splits = view_of(query_splits),
      .index_dtype =
          choose<DType>(kOp, "index_dtype", index_dtype, {{"int64", int64}, {"int32", int32}}),
      .metric = choose<Metric>(kOp, "metric", metric,
                               {{"l2", Metric::l2}, {"l1", Metric::l1}, {"linf", Metric::linf}}),
      .squared = squared,
      .return_distances = return_distances,
      .exclude_self = exclude_self,
      .exclude_coincident = exclude_coincident,
      .check = check};
  std::visit([&](const auto& value) { options.radius = value; }, radius);
  Neighbors found = without_gil([&] {
    return queries != nullptr ? radius_search(ctx, points, *queries, options)
                              : radius_search(ctx, points, options);
  });
  return nb::make_tuple(to_python(std::move(found.indices)), to_python(std::move(found.splits)),
                        to_python(std::move(found.distances)), to_python(std::move(found.counts)),
                        to_python(std::move(found.overflow)), found.index_bound, found.num_clouds);
}

}  // namespace

void bind_search(nb::module_& module) {
  module.def("radius_search", python_radius_search, "ctx"_a, "points"_a, "queries"_a.none(),
             "radius"_a, "max_neighbors"_a.none(), "sort"_a.none(), "capacity"_a.none(),
             "point_splits"_a.none(), "query_splits"_a.none(), "index_dtype"_a.none(),
             "metric"_a.none(), "squared"_a, "return_distances"_a, "exclude_self"_a,
             "exclude_coincident"_a, "check"_a);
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
}

}  // namespace nearfield::python
