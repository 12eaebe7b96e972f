#pragma once

// The arguments of the geometric features' entry in the OpTable.

#include <array>
#include <cstdint>
#include <optional>

#include "core/search_args.h"
#include "nearfield/features.h"

namespace nearfield {

/// In the order of `Feature`.
inline constexpr std::array kFeatureNames{
    "linearity",         "planarity",   "sphericity", "anisotropy", "omnivariance", "eigenentropy",
    "surface_variation", "verticality", "normal",     "neighbors",  "eigenvalues",  "reach"};

inline constexpr int kNumFeatures = kFeatureNames.size();

/// The points have three coordinates, and the metric is L2. There is at least one query.
struct FeatureArgs : SearchArgs {
  int64_t k = 0;  ///< From 1 to the size of the largest cloud, or zero for all within the radius.
  FeatureConvention convention = FeatureConvention::cloudcompare;
  int64_t min_neighbors = 0;
  std::optional<std::array<double, 3>> viewpoint;
  std::array<void*, kNumFeatures> out{};  ///< Null for those that are not wanted.
};

}  // namespace nearfield
