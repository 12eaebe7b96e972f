#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// What the covariance of a neighbourhood of N points says about its shape. Its eigenvalues are
/// l1 >= l2 >= l3, with divisor N. Each feature has one real number a query, unless it says more.
enum class Feature : uint8_t {
  linearity,          ///< (l1 - l2) / l1
  planarity,          ///< (l2 - l3) / l1
  sphericity,         ///< l3 / l1
  anisotropy,         ///< (l1 - l3) / l1
  omnivariance,       ///< cbrt(l1 * l2 * l3)
  eigenentropy,       ///< -sum(l * ln(l))
  surface_variation,  ///< l3 / sum(l)
  verticality,        ///< 1 - abs(normal z)
  normal,             ///< Three numbers: the unit eigenvector of l3.
  neighbors,          ///< N, as int32.
  eigenvalues,        ///< Three numbers: l1, l2, l3.
  reach,              ///< The distance to the farthest neighbour, or zero if there is none.
};

enum class FeatureConvention : uint8_t {
  cloudcompare,  ///< The formulas of `Feature`.
  /// Those of PDAL's filters.covariancefeatures. The divisor is N - 1, `k` leaves out the point
  /// itself, and the radius is exclusive. The first seven features take sqrt(l) for l, but for the
  /// sum in `surface_variation`. `verticality` is the z of sum(sqrt(l) * abs(eigenvector)), scaled
  /// to unit length.
  pdal,
};

struct FeatureOptions {
  /// The neighbourhood: all points within the radius, the k nearest, or with both the k nearest
  /// within the radius. One has to be set. A point is its own neighbour.
  std::optional<double> radius{};
  std::optional<int64_t> k{};
  /// Empty means all up to `neighbors`.
  std::vector<Feature> features{};
  FeatureConvention convention = FeatureConvention::cloudcompare;
  /// With fewer, or if all coincide, every feature but `neighbors` and `reach` is NaN.
  int64_t min_neighbors = 4;
  /// Normals point towards this place. Without it they point up, and level ones to +y or +x.
  std::optional<std::array<double, 3>> viewpoint{};
  std::optional<TensorView> point_splits{};
  std::optional<TensorView> query_splits{};
  bool check = true;  ///< As in RadiusSearchOptions.
};

/// [M] or [M, 3] each, after [B] for a dense batch, in the dtype of `knn`'s distances.
using Features = std::map<Feature, Tensor>;

/// Describes the neighbourhood of each query among 3-D points.
///
/// Shapes and neighbours are those of `radius_search` and `knn`, but memory does not grow with the
/// number of pairs. Sums are relative to the neighbourhood, so large coordinates cost no accuracy.
/// Waits only to check splits.
NF_API Features geometric_features(const Context& ctx, const TensorView& points,
                                   const TensorView& queries, const FeatureOptions& options);

/// The same with the points as their own queries.
NF_API Features geometric_features(const Context& ctx, const TensorView& points,
                                   const FeatureOptions& options);

/// The caller's memory for Features. All are row-major, and share no memory with each other or with
/// the inputs.
using FeatureBuffers = std::map<Feature, TensorView>;

/// Computes the features that `out` has, so `options.features` has to be empty.
NF_API void geometric_features_into(const Context& ctx, const TensorView& points,
                                    const TensorView& queries, const FeatureBuffers& out,
                                    const FeatureOptions& options);

/// The same with the points as their own queries.
NF_API void geometric_features_into(const Context& ctx, const TensorView& points,
                                    const FeatureBuffers& out, const FeatureOptions& options);

}  // namespace nearfield
