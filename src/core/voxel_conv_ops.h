#pragma once

// The kernels of sparse voxel convolution. Their arguments are as in op_table.h, and no result is
// empty.

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>

#include "core/map_layout.h"
#include "nearfield/context.h"
#include "nearfield/voxel_conv.h"

namespace nearfield {

inline constexpr int kSiteAxes = 4;
inline constexpr int32_t kPaddingBatch = -1;
inline constexpr int64_t kMostChannels = 1 << 16;  // so that a filter's tiles have 32-bit numbers

/// A batch index and four positions. With fewer axes the first positions are 0.
template <class T>
using PerSiteColumn = std::array<T, 1 + kSiteAxes>;

/// Inclusive at both ends.
struct SiteBox {
  PerSiteColumn<int64_t> low{}, high{};

  [[nodiscard]] bool is_empty() const { return low[0] > high[0]; }
};

/// Along one axis, cell k joins a coarse position c and the fine one c * stride - padding +
/// k * dilation.
struct KernelAxis {
  int32_t size = 1, stride = 1, dilation = 1;
  int64_t padding = 0;

  /// The most cells in which one position has a partner.
  [[nodiscard]] int32_t fan_out(bool from_coarse) const {
    return from_coarse ? size : ((size - 1) / (stride / std::gcd(stride, dilation))) + 1;
  }
};

struct KernelGeometry {
  std::array<KernelAxis, kSiteAxes> axes{};
  bool coarse_inputs = false;  ///< As in a transposed map.

  [[nodiscard]] int64_t num_cells() const {
    int64_t count = 1;
    for (const KernelAxis& axis : axes) count *= axis.size;
    return count;
  }

  /// The most pairs that one input has.
  [[nodiscard]] int64_t fan_out() const {
    int64_t count = 1;
    for (const KernelAxis& axis : axes) count *= axis.fan_out(coarse_inputs);
    return count;
  }
};

struct VoxelConvArgs {
  Tensor features;
  TensorView filters;  ///< With any strides, and perhaps float32 for 16-bit features.
  const CellTable* table = nullptr;
  std::optional<Tensor> scale{}, bias{};  ///< In the dtype of the sums.
  std::optional<Tensor> residual{};
  double negative_slope = 1;
  bool allow_tf32 = false;
};

struct VoxelFilterGradientArgs {
  Tensor features, out_gradient;
  const PairLists* lists = nullptr;
  bool inverse = false;
  bool allow_tf32 = false;
};

struct KernelPoolArgs {
  Tensor features;               ///< Left empty for the gradient of a mean.
  Tensor out{}, out_gradient{};  ///< For the gradient only.
  const KernelMapParts* map = nullptr;
  KernelPoolOptions options;
};

struct NewSites {
  Tensor coordinates;
  std::optional<Tensor> overflow{};
};

/// A neighbour list with a cell for each pair, as in ConvArgs. It has pairs.
struct CellList {
  Tensor indices, splits, kernel_index;
  int64_t rows_per_cloud, points_per_cloud;
  KernelGeometry kernel;  ///< Only its sizes count.
  int64_t first_row = 0;  ///< Of the whole list, where the splits are those of a piece of it.
};

struct VoxelConvOps {
  /// Of the rows that are not padding. Waits. There is at least one row.
  SiteBox (*bounding_box)(const Context&, const TensorView& coordinates);

  /// The sorted sites within `bounds` that have a pair with one of the inputs. Waits for their
  /// number, unless there is a capacity.
  NewSites (*new_sites)(const Context&, const TensorView& inputs, const KernelGeometry&,
                        const SiteBox& bounds, std::optional<int64_t> capacity);

  /// Fills in the tensors that `map` has. Either set of coordinates may be empty.
  void (*fill_map)(const Context&, const TensorView& inputs, const TensorView& outputs,
                   const KernelGeometry&, const KernelMapParts& map);

  /// Zeroes what `fill_map` has left of the pairs, so that a map holds no stale memory.
  void (*clear_unused_pairs)(const Context&, const PairLists&);

  /// Fills in the table and, unless they are null, the lists. Waits, and returns false instead if
  /// a row has two pairs in one cell. Null where `continuous_conv` is the faster kernel.
  bool (*tabulate_list)(const Context&, const CellList&, const CellTable&, const PairLists*);

  /// Writes [2, Cout] in the dtype of the sums: the scale and the bias that the options amount to.
  /// Their arrays have any strides, and no wider dtype.
  void (*fold_norm)(const Context&, const VoxelConvOptions&, const TensorView& out);

  void (*convolve)(const Context&, const VoxelConvArgs&, const TensorView& out);
  void (*filter_gradient)(const Context&, const VoxelFilterGradientArgs&, const TensorView& out);
  void (*bias_gradient)(const Context&, const TensorView& out_gradient, const TensorView& out);

  void (*pool)(const Context&, const KernelPoolArgs&, const TensorView& out);
  void (*pool_gradient)(const Context&, const KernelPoolArgs&, const TensorView& out);
};

}  // namespace nearfield
