#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <vector>

#include "core/feature_args.h"
#include "python/bindings.h"
#include "python/search_source.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

/// `features` are places in `feature_names`, each at most once. The results come in their order.
nb::list python_features(const Context& ctx, nb::handle source, const Tensor* queries,
                         std::optional<double> radius, std::optional<int64_t> k,
                         const std::vector<uint8_t>& features, nb::handle convention,
                         int64_t min_neighbors, std::optional<std::array<double, 3>> viewpoint,
                         const Tensor* point_splits, const Tensor* query_splits, bool check) {
  FeatureOptions options{
      .radius = radius,
      .k = k,
      .convention = choose<FeatureConvention>(
          "geometric_features", "convention", convention,
          {{"cloudcompare", FeatureConvention::cloudcompare}, {"pdal", FeatureConvention::pdal}}),
      .min_neighbors = min_neighbors,
      .viewpoint = viewpoint,
      .point_splits = view_of(point_splits),
      .query_splits = view_of(query_splits),
      .check = check};
  for (const uint8_t number : features) options.features.push_back(static_cast<Feature>(number));
  Features found = search(
      source, queries,
      [&](const auto& index, const auto&... sets) {
        return index.geometric_features(ctx, sets..., options);
      },
      [&](const auto&... sets) { return geometric_features(ctx, sets..., options); });
  nb::list results;
  for (const Feature feature : options.features) {
    results.append(to_python(std::move(found.at(feature))));
  }
  return results;
}

}  // namespace

void bind_features(nb::module_& module) {
  module.attr("feature_names") = nb::tuple(nb::cast(kFeatureNames));
  module.def("geometric_features", python_features, "ctx"_a, "source"_a, "queries"_a.none(),
             "radius"_a.none(), "k"_a.none(), "features"_a, "convention"_a.none(),
             "min_neighbors"_a, "viewpoint"_a.none(), "point_splits"_a.none(),
             "query_splits"_a.none(), "check"_a);
}

}  // namespace nearfield::python
