#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/neighbors.h"
#include "nearfield/tensor.h"

namespace nearfield {
namespace detail {
struct SharedTaps;
}  // namespace detail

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

/// Keeps each pair's place in the filter and its weight from call to call, on the devices that
/// store those, and a sparse convolution's kernel map. All calls that share one have the same op,
/// stream, list, points, extent and `kernel_index`.
class GeometryCache {
  friend detail::SharedTaps;

  std::mutex mutex_;
  std::map<std::array<double, 11>, std::shared_ptr<void>> by_options_;
};

struct ContinuousConvOptions {
  /// The filter's diameter, positive: one number, or [1 or M, 1 or 3], where M counts the rows of
  /// all clouds. In the transposed op it belongs to the N inputs instead. Has to be set.
  std::variant<std::monostate, double, TensorView> extent{};
  CoordinateMapping coordinate_mapping = CoordinateMapping::ball_to_cube_volume_preserving;
  Interpolation interpolation = Interpolation::linear;
  /// Put the outer cells' centres, rather than their outer faces, on the cube's faces.
  bool align_corners = true;
  /// Divide each output by the sum of its pairs' `neighbors_importance` times window, unless that
  /// is 0. The transposed op divides each input by the sum over its pairs instead.
  bool normalize = false;
  /// Shifts the sample position, in cells, as x, y, z. Ignored with `align_corners`.
  std::variant<std::array<double, 3>, TensorView> offset{};
  std::optional<TensorView> inp_importance{};        ///< [N] or [B, N]: scales each feature row.
  std::optional<TensorView> out_importance{};        ///< [M] or [B, M]: scales each output.
  std::optional<TensorView> neighbors_importance{};  ///< [P]: scales each pair.
  Window window = Window::none;
  /// Lets a GPU round the factors of float32 products to TF32 (relative errors near 1e-3).
  bool allow_tf32 = false;
  /// Check extent and offset tensors, for one wait. Without it, rows with a bad extent are zero.
  bool check = true;
  /// `transpose(neighbors)` with a row for each point, for calls that share a list. Gradients and
  /// the normalised transposed op need it, and otherwise compute it.
  const Transposition* transposition = nullptr;
  GeometryCache* geometry_cache = nullptr;
};

/// Each means what it does in ContinuousConvOptions.
struct SparseConvOptions {
  bool normalize = false;
  std::optional<TensorView> inp_importance{};
  std::optional<TensorView> out_importance{};
  std::optional<TensorView> neighbors_importance{};
  bool allow_tf32 = false;
  /// Check `kernel_index`, for one wait. Without it, pairs that name no cell are skipped.
  bool check = true;
  const Transposition* transposition = nullptr;
  GeometryCache* geometry_cache = nullptr;
  /// Lets a call without `check` wait to learn whether the faster kernels apply, except while a
  /// CUDA graph is captured.
  bool may_wait = false;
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

/// out[i] = sum over the pairs (i, j) of weight * features[j] * G(out_points[i] - points[j]).
///
/// Shapes and dtypes are those of `continuous_conv`, and `neighbors` still has a row for each
/// output. The filter sits on the inputs, so extents and normalisation belong to them. With the
/// transposed list and the filter's channel axes exchanged, it is the adjoint of `continuous_conv`.
NF_API Tensor continuous_conv_transpose(const Context& ctx, const TensorView& features,
                                        const TensorView& filters, const TensorView& points,
                                        const TensorView& out_points, const Neighbors& neighbors,
                                        const ContinuousConvOptions& options);

NF_API void continuous_conv_transpose_into(const Context& ctx, const TensorView& features,
                                           const TensorView& filters, const TensorView& points,
                                           const TensorView& out_points, const Neighbors& neighbors,
                                           const TensorView& out,
                                           const ContinuousConvOptions& options);

/// out[i] = sum over the pairs n = (i, j) of weight * features[j] * filters[kernel_index[n]].
///
/// `filters` is [..., Cin, Cout], whose one or more leading axes number at most 2^24 cells in
/// row-major order. `kernel_index` is [P], of any integer type; its entries at unused slots are
/// ignored. Pairs of a row that name the same cell add up. The result has a row for each row of
/// `neighbors`. Dtypes and dense batches are as in `continuous_conv`.
///
/// Without importances and `normalize`, a list with no two pairs of a row in one cell runs on the
/// faster kernels of `voxel_conv`, unless nearly all cells are empty. Finding that out takes a
/// wait, so a GPU only tries with `check` or `may_wait`.
NF_API Tensor sparse_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                          const Neighbors& neighbors, const TensorView& kernel_index,
                          const SparseConvOptions& options = {});

NF_API void sparse_conv_into(const Context& ctx, const TensorView& features,
                             const TensorView& filters, const Neighbors& neighbors,
                             const TensorView& kernel_index, const TensorView& out,
                             const SparseConvOptions& options = {});

/// As `sparse_conv`, except that `normalize` divides each input by the weights of its pairs.
NF_API Tensor sparse_conv_transpose(const Context& ctx, const TensorView& features,
                                    const TensorView& filters, const Neighbors& neighbors,
                                    const TensorView& kernel_index,
                                    const SparseConvOptions& options = {});

NF_API void sparse_conv_transpose_into(const Context& ctx, const TensorView& features,
                                       const TensorView& filters, const Neighbors& neighbors,
                                       const TensorView& kernel_index, const TensorView& out,
                                       const SparseConvOptions& options = {});

/// Something for each argument of a convolution that has a gradient.
template <class T>
struct PerConvArgument {
  T features{}, filters{}, points{}, out_points{};
  T inp_importance{}, out_importance{}, neighbors_importance{};
};

/// For each gradient: false to leave it out, true to have it allocated, or a row-major tensor to
/// write it to, which shares no memory with the inputs. The argument has to be part of the call.
using WantedConvGradients = PerConvArgument<std::variant<bool, TensorView>>;

/// Those that were wanted, each in the shape and dtype of its argument.
using ConvGradients = PerConvArgument<std::optional<Tensor>>;

// The gradients of sum(out * out_gradient), where `out` is the result of the op of the same name
// for the same arguments. They have the same bits on every run, and skipped pairs take no part.
// Positions act through the filter and the window; where these have a kink, the slope is that of
// one side, and it is zero where the position is clamped or rounded. P has to be below 2^31.

NF_API ConvGradients continuous_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                              const TensorView& features, const TensorView& filters,
                                              const TensorView& points,
                                              const TensorView& out_points,
                                              const Neighbors& neighbors,
                                              const WantedConvGradients& wanted,
                                              const ContinuousConvOptions& options);

NF_API ConvGradients continuous_conv_transpose_backward(
    const Context& ctx, const TensorView& out_gradient, const TensorView& features,
    const TensorView& filters, const TensorView& points, const TensorView& out_points,
    const Neighbors& neighbors, const WantedConvGradients& wanted,
    const ContinuousConvOptions& options);

NF_API ConvGradients sparse_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                          const TensorView& features, const TensorView& filters,
                                          const Neighbors& neighbors,
                                          const TensorView& kernel_index,
                                          const WantedConvGradients& wanted,
                                          const SparseConvOptions& options = {});

NF_API ConvGradients sparse_conv_transpose_backward(
    const Context& ctx, const TensorView& out_gradient, const TensorView& features,
    const TensorView& filters, const Neighbors& neighbors, const TensorView& kernel_index,
    const WantedConvGradients& wanted, const SparseConvOptions& options = {});

}  // namespace nearfield
