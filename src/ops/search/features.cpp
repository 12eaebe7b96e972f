#include "nearfield/features.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "ops/search/description.h"
#include "ops/search/request.h"

namespace nearfield {
namespace {

void check_options(const Checker& check, const FeatureOptions& options) {
  if (!options.radius && !options.k) check.fail("radius or k must be given");
  if (options.k) check.at_least("k", *options.k, 1);
  check.at_least("min_neighbors", options.min_neighbors, 1);
  for (const double coordinate : options.viewpoint.value_or(std::array<double, 3>{})) {
    if (!std::isfinite(coordinate)) check.fail("the viewpoint must be finite, got ", coordinate);
  }
}

std::vector<Feature> wanted_features(const Checker& check, const FeatureOptions& options,
                                     const FeatureBuffers* out) {
  std::vector<Feature> wanted = options.features;
  if (out != nullptr) {
    if (!wanted.empty()) check.fail("features must be empty, since out says which are wanted");
    for (const auto& [feature, buffer] : *out) wanted.push_back(feature);
  } else if (wanted.empty()) {
    for (int i = 0; i <= static_cast<int>(Feature::neighbors); ++i) {
      wanted.push_back(static_cast<Feature>(i));
    }
  }
  for (const Feature feature : wanted) {
    const int number = static_cast<int>(feature);
    if (number >= kNumFeatures) check.fail("features must be of the enum Feature, got ", number);
  }
  return wanted;
}

}  // namespace

Features search_features(const Context& ctx, SearchRequest request, const FeatureBuffers* out,
                         const FeatureOptions& options) {
  const Checker check("geometric_features", ctx);
  const Shape points_shape = request.points->shape();
  request.point_splits = options.point_splits;
  request.query_splits = options.query_splits;
  request.check = options.check;
  request.radius = options.radius.value_or(std::numeric_limits<double>::infinity());
  const CheckedSearch search(check, std::move(request));
  if (search.dim() != 3) check.fail("points must have 3 coordinates, got ", points_shape);
  check_options(check, options);
  const std::vector<Feature> wanted = wanted_features(check, options, out);

  const auto shape_of = [&](Feature feature) {
    const bool is_vector = feature == Feature::normal || feature == Feature::eigenvalues;
    return is_vector ? search.row_shape({3}) : search.row_shape();
  };
  const auto dtype_of = [&](Feature feature) {
    return feature == Feature::neighbors ? int32 : search.distance_dtype();
  };
  if (out != nullptr) {
    OutputChecks outputs = search.output_checks();
    for (const auto& [feature, buffer] : *out) {
      outputs.require(kFeatureNames.at(static_cast<int>(feature)), buffer, shape_of(feature),
                      dtype_of(feature));
    }
  }

  return check.run([&] {
    FeatureArgs args;
    search.pack(args);
    const bool pdal = options.convention == FeatureConvention::pdal;
    if (options.k) {
      const int64_t most = std::max<int64_t>(search.cloud_size(), 1);
      args.k = std::min(std::min(*options.k, most) + (pdal ? 1 : 0), most);
    }
    args.strict = pdal && options.radius;
    args.convention = options.convention;
    args.min_neighbors = options.min_neighbors;
    args.viewpoint = options.viewpoint;

    Features features;
    for (const Feature feature : wanted) {
      const TensorView* given = out != nullptr ? &out->at(feature) : nullptr;
      features[feature] = output(ctx, given, shape_of(feature), dtype_of(feature));
      args.out.at(static_cast<int>(feature)) = features[feature].data();
    }
    if (search.num_rows() > 0) ops_for(ctx).geometric_features(ctx, args);
    return features;
  });
}

Features geometric_features(const Context& ctx, const TensorView& points, const TensorView& queries,
                            const FeatureOptions& options) {
  return search_features(ctx, {&points, &queries}, nullptr, options);
}

Features geometric_features(const Context& ctx, const TensorView& points,
                            const FeatureOptions& options) {
  return search_features(ctx, {&points, nullptr}, nullptr, options);
}

void geometric_features_into(const Context& ctx, const TensorView& points,
                             const TensorView& queries, const FeatureBuffers& out,
                             const FeatureOptions& options) {
  search_features(ctx, {&points, &queries}, &out, options);
}

void geometric_features_into(const Context& ctx, const TensorView& points,
                             const FeatureBuffers& out, const FeatureOptions& options) {
  search_features(ctx, {&points, nullptr}, &out, options);
}

namespace {

/// The names are joined by commas.
std::vector<Feature> features_named(const std::string& names) {
  std::vector<Feature> features;
  std::istringstream words(names);
  for (std::string word; std::getline(words, word, ',');) {
    const auto* known = std::ranges::find(kFeatureNames, word);
    if (known == kFeatureNames.end())
      throw ValueError(text("geometric_features: no feature is named ", word));
    features.push_back(static_cast<Feature>(known - kFeatureNames.begin()));
  }
  return features;
}

void describe_ops() {
  struct Call : FeatureOptions, SearchSets {
    std::string names;
  };
  describe<Call>("geometric_features",
                 {NF_ARG(points),
                  NF_ARG(queries),
                  NF_ARG(radius, .kind = Kind::number_or_array),
                  NF_ARG(k),
                  {"features", [](Call& call) -> auto& { return call.names; }, {}},
                  NF_ARG(convention, .choices = {{"cloudcompare", FeatureConvention::cloudcompare},
                                                 {"pdal", FeatureConvention::pdal}}),
                  NF_ARG(min_neighbors),
                  NF_ARG(viewpoint, .kind = Kind::numbers),
                  NF_ARG(point_splits, .kind = Kind::splits),
                  NF_ARG(query_splits, .kind = Kind::splits),
                  NF_ARG(check)},
                 {"values[]"}, [](const Context& ctx, Call& call) {
                   call.features = features_named(call.names);
                   Features found = call.search(
                       [&](const auto& index, const auto&... sets) {
                         return index.geometric_features(ctx, sets..., call);
                       },
                       [&](const auto&... sets) { return geometric_features(ctx, sets..., call); });
                   registry::Results all;
                   for (const Feature feature : call.features) all.emplace_back(found.at(feature));
                   return all;
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
