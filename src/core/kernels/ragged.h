#pragma once

#include <optional>

#include "core/voxel_args.h"

namespace nearfield {

/// Reductions over ragged rows. An empty row gives zero, and the item -1.
struct RaggedKernels {
  /// `out` is [R, C]: float32, float64, int32 or int64. `max` also writes the items that it takes
  /// to the int64 `sources`.
  void (*reduce_rows)(const Context&, const RaggedArgs&, const TensorView& values, Reduction,
                      const TensorView& out, const std::optional<Tensor>& sources);
  void (*nearest_in_rows)(const Context&, const RaggedArgs&, const TensorView& points,
                          const TensorView& centers, const TensorView& out);
  void (*most_frequent)(const Context&, const RaggedArgs&, const TensorView& labels,
                        const TensorView& out);

  /// Writes the slot that belongs at each place of the int64 [R, width], or -1.
  void (*number_padded_slots)(const Context&, const RaggedArgs&, const TensorView& out);
};

}  // namespace nearfield
