#pragma once

#include <array>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct M3c2Options {
  /// [M, 3]: where to measure. By default at each of the points.
  std::optional<TensorView> core_points{};
  /// A core point's normal is that of the reference's points within this radius. It needs three.
  std::optional<double> normal_radius{};
  /// [M, 3], of any length, in place of `normal_radius`.
  std::optional<TensorView> normals{};
  /// As in FeatureOptions. Given normals are not turned.
  std::optional<std::array<double, 3>> viewpoint{};
  double cylinder_radius = 0;
  /// How far the cylinder reaches to each side of the core point. It reaches at least its radius.
  double max_distance = 0;
  double registration_error = 0;
};

/// Each is [M], but for `normal`. The reals have the dtype of `knn`'s distances.
struct M3c2Result {
  /// From the mean of the reference's points in the cylinder to that of the others, along the
  /// normal. NaN if there is no normal, or either set is empty.
  Tensor distance;
  /// The level of detection at 95%: 1.96 * (sqrt(sum(spread^2 / count)) + registration_error).
  Tensor lod;
  Tensor significant;  ///< bool: abs(distance) > lod.
  Tensor normal;       ///< [M, 3]
  /// int32: the points in the cylinder.
  Tensor count, reference_count;
  /// Their standard deviation along the normal, with divisor N - 1. NaN for fewer than two.
  Tensor spread, reference_spread;
};

/// The signed change from `reference` [R, 3] to `points` [N, 3] along the local normal, by the M3C2
/// method of Lague, Brodu and Leroux (2013). A cylinder includes its side, but not its ends. Points
/// that are not finite lie in none.
///
/// Memory does not grow with the number of points in a cylinder. It never waits for the device.
NF_API M3c2Result m3c2(const Context& ctx, const TensorView& points, const TensorView& reference,
                       const M3c2Options& options);

}  // namespace nearfield
