#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/neighbors.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// How an offset within the extent is mapped to the filter's cube.
enum class CoordinateMapping : uint8_t {
  identity,
  ball_to_cube_radial,
  ball_to_cube_volume_preserving,
};

/// How the filter is sampled between and beyond its cells.
enum class Interpolation : uint8_t {
  linear,            ///< Trilinear; constant beyond the outer cells.
  linear_border,     ///< Trilinear; fades to zero one cell beyond them.
  nearest_neighbor,  ///< Halves round away from zero.
};

/// A weight that falls with r = |2 d / extent|.
enum class Window : uint8_t {
  none,
  poly6,  ///< max(0, 1 - r^2)^3
};

struct ContinuousConvOptions {
  /// The filter's diameter, positive: one number, or [1 or M, 1 or 3], where M counts the rows of
  /// all clouds. Has to be set.
  std::variant<std::monostate, double, TensorView> extent{};
  CoordinateMapping coordinate_mapping = CoordinateMapping::ball_to_cube_volume_preserving;
  Interpolation interpolation = Interpolation::linear;
  /// Put the outer cells' centres, rather than their outer faces, on the cube's faces.
  bool align_corners = true;
  /// Divide each row by the sum of its pairs' `neighbors_importance` times window, unless it is 0.
  bool normalize = false;
  /// Shifts the sample position, in cells, as x, y, z. Ignored with `align_corners`.
  std::variant<std::array<double, 3>, TensorView> offset{};
  std::optional<TensorView> inp_importance{};        ///< [N] or [B, N]: scales each feature row.
  std::optional<TensorView> neighbors_importance{};  ///< [P]: scales each pair.
  Window window = Window::none;
  /// Lets a GPU round the factors of float32 products to TF32 (relative errors near 1e-3).
  bool allow_tf32 = false;
  /// Check extent and offset tensors, for one wait. Without it, rows with a bad extent are zero.
  bool check = true;
};

/// out[i] = sum over the pairs (i, j) of weight * features[j] * G(points[j] - out_points[i]),
/// where the matrix G is sampled from `filters`.
///
/// `features` is [N, Cin], `filters` [Sz, Sy, Sx, Cin, Cout], `points` [N, 3], `out_points` [M, 3]
/// and the result [M, Cout], in the dtype of the features. In a dense batch all but `filters` have
/// a leading B. Features and filters are both float64, or else are summed in float32. The two point
/// sets share a dtype, in which offsets are taken: float64 points may go with float32 features.
/// Slots with -1 and pairs with a non-finite point are skipped. An empty row gives zeros.
NF_API Tensor continuous_conv(const Context& ctx, const TensorView& features,
                              const TensorView& filters, const TensorView& points,
                              const TensorView& out_points, const Neighbors& neighbors,
                              const ContinuousConvOptions& options);

/// The same into `out`, which is row-major and shares no memory with the inputs.
NF_API void continuous_conv_into(const Context& ctx, const TensorView& features,
                                 const TensorView& filters, const TensorView& points,
                                 const TensorView& out_points, const Neighbors& neighbors,
                                 const TensorView& out, const ContinuousConvOptions& options);

}  // namespace nearfield
