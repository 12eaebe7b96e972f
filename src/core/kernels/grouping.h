#pragma once

#include <optional>

#include "core/search_args.h"

namespace nearfield {

/// Reading rows through indices, and its derivatives.
struct GroupingKernels {
  /// Numbers the picked rows through the whole batch, in int64. Nothing is the row after the last.
  void (*number_picks)(const Context&, const RowPicks&, const TensorView& rows);

  /// Sets the rows of `out` for which nothing is picked to the 0-d `fill`, which is on the CPU.
  void (*fill_unpicked)(const Context&, const RowPicks&, const TensorView& fill,
                        const TensorView& out);

  // The three derivatives of the sum over i, j and c of values[i, c] * weights[i, j] *
  // features[picks[i, j], c]. All are float32 or all float64, and absent weights are ones.

  void (*interpolate)(const Context&, const RowPicks&, const TensorView& features,
                      const TensorView& weights, const TensorView& values_out);
  void (*spread_rows)(const Context&, const RowPicks&, const TensorView& values,
                      const std::optional<Tensor>& weights, const TensorView& features_out);
  void (*dot_rows)(const Context&, const RowPicks&, const TensorView& features,
                   const TensorView& values, const TensorView& weights_out);

  void (*pair_vectors)(const Context&, const PairVectorsArgs&, const TensorView& out);
};

}  // namespace nearfield
