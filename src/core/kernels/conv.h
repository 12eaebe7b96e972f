#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/conv_passes.h"
#include "nearfield/conv.h"

namespace nearfield {

/// Features, filters and importances are all float32 or all float64: the dtype of the result.
/// Points, extents and offset are in one of the two as well.
struct ConvArgs {
  Tensor features, filters, points, out_points, indices, splits;
  std::optional<Tensor> extents, offset, inp_importance, neighbors_importance;
  double extent = 0;                    ///< If there are no extents.
  std::array<double, 3> host_offset{};  ///< If there is no offset.
  int64_t num_clouds = 1;
  const ContinuousConvOptions* options = nullptr;  ///< Its tensors are superseded by those above.
  int64_t num_points = 0;                          ///< Of all clouds.
  std::optional<Tensor> out_importance;
  /// int32 or int64: each pair's cell, in a sparse convolution. There are no points then.
  std::optional<Tensor> kernel_index;
  /// Offsets point from the input to the output, and extents belong to the inputs. `normalize` is
  /// never set with it.
  bool transposed = false;

  [[nodiscard]] int64_t num_cells() const {
    return filters.shape(0) * filters.shape(1) * filters.shape(2);
  }
};

/// The convolutions on neighbour lists.
struct ConvKernels {
  void (*continuous_conv)(const Context&, const ConvArgs&, const TensorView& out);

  /// Filled in from a translation unit of its own.
  ConvPasses conv{};
};

}  // namespace nearfield
