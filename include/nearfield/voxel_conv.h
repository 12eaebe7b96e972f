#pragma once

#include <optional>
#include <variant>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/kernel_map.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Each sum becomes `(sum - mean) / sqrt(variance + epsilon) * scale + bias + residual`, without
/// the parts that are not given, and is then activated and rounded once.
struct VoxelConvOptions {
  /// [Cout] each, of any floating-point dtype: all four of a batch norm, or a bias alone.
  std::optional<TensorView> mean{}, variance{}, scale{}, bias{};
  double epsilon = 1e-5;                 ///< At least 0.
  std::optional<TensorView> residual{};  ///< [M, Cout], in the dtype of the features.
  double negative_slope = 1;             ///< Scales negative results: 0 makes a ReLU. At least 0.
  /// Lets a GPU cut the factors of float32 products to TF32 (relative errors near 1e-3).
  bool allow_tf32 = false;
};

/// out[o] = sum over the map's pairs (i, o) in each cell k of features[i] * filters[k].
///
/// `features` is [N, Cin], `filters` [cells, Cin, Cout] and the result [M, Cout], for the map's N
/// inputs and M outputs. All have one floating-point dtype, except that 16-bit features may have
/// float32 filters, which are rounded as they are read. Sums are taken in float32, or in
/// float64 for that. Filters are read in place whatever their strides, so another layout is only a
/// view. A row without pairs has the sum 0. A filter that is not finite may also spoil rows that
/// lack its cell. Results are deterministic: the same call on the same device gives the same bits.
/// Never waits.
NF_API Tensor voxel_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                         const KernelMap& kernel_map, const VoxelConvOptions& options = {});

/// The same into `out`, which is row-major and shares no memory with the inputs.
NF_API void voxel_conv_into(const Context& ctx, const TensorView& features,
                            const TensorView& filters, const KernelMap& kernel_map,
                            const TensorView& out, const VoxelConvOptions& options = {});

struct VoxelConvBackwardOptions {
  /// For each gradient: false to leave it out, true to have it allocated, or a row-major tensor to
  /// write it to, which shares no memory with the inputs.
  std::variant<bool, TensorView> features = true, filters = true, bias = false;
  bool allow_tf32 = false;
};

/// Those that were wanted: [N, Cin], [cells, Cin, Cout] and [Cout]. The second has the dtype of the
/// filters, and the others that of the features.
struct VoxelConvGradients {
  std::optional<Tensor> features, filters, bias;
};

/// The gradients of sum(out * out_gradient), where `out` is `voxel_conv` with at most a bias. They
/// are deterministic too. The map must not be `forward_only`. Never waits.
NF_API VoxelConvGradients voxel_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                              const TensorView& features, const TensorView& filters,
                                              const KernelMap& kernel_map,
                                              const VoxelConvBackwardOptions& options = {});

enum class KernelReduction : uint8_t { max, mean };

/// Which of several equal maxima get the gradient.
enum class Ties : uint8_t {
  first,  ///< The one in the lowest cell.
  all,    ///< Each of them gets all of it, as in spconv.
};

struct KernelPoolOptions {
  KernelReduction reduce = KernelReduction::max;
  Ties ties = Ties::first;
};

/// Max or average pooling: out[o] is the maximum or the mean of features[i] over the pairs (i, o).
///
/// `features` is [N, C] and the result [M, C], in the same floating-point dtype. A NaN is larger
/// than any number, and a row without pairs is 0. Never waits.
NF_API Tensor kernel_pool(const Context& ctx, const TensorView& features,
                          const KernelMap& kernel_map, const KernelPoolOptions& options = {});

/// The gradient of sum(out * out_gradient) by the features, where `out` is what `kernel_pool` gave.
/// A mean reads neither `features` nor `out`. The map must not be `forward_only`. Never waits.
NF_API Tensor kernel_pool_backward(const Context& ctx, const TensorView& out_gradient,
                                   const TensorView& features, const TensorView& out,
                                   const KernelMap& kernel_map,
                                   const KernelPoolOptions& options = {});

}  // namespace nearfield
