#pragma once

// The passes that, with `OpTable::continuous_conv`, make up the transposed convolutions and all
// gradients. Unless an entry says otherwise, its ConvArgs have rows, points, pairs and channels.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct ConvArgs;

/// A list grouped by point, and the slot in the caller's list of each of its pairs.
struct TransposedList {
  Tensor indices, splits, order;
};

struct ChainRuleArgs {
  /// [P, 4] in the caller's order. It comes from `pair_responses`, and is overwritten with what
  /// each pair adds to the gradients of its point: x, y, z and importance.
  Tensor pairs;
  /// The slot in the caller's list of each pair of the ConvArgs, if those are another list.
  std::optional<Tensor> order;
  /// The gradients to write. The last is in the caller's order, and starts as zeros.
  std::optional<Tensor> out_points, out_importance, neighbors_importance;
};

/// What a bfloat16 convolution is to write: its result, the gradient of its filters, or both.
struct NarrowConvResults {
  std::optional<Tensor> out{};
  /// As `filter_gradient` takes and writes them. The first is bfloat16, and the second float32.
  std::optional<Tensor> out_gradient{}, filter_gradient{};
};

struct ConvPasses {
  /// There are fewer than 2^31 pairs. Rows and points are divided evenly among the clouds.
  /// `out.splits` has an entry for each point, and one more. With a float32 `cargo` for each pair,
  /// `out.order` is float32 too, and gets those in place of the slots.
  void (*transpose_list)(const Context&, const TensorView& indices, const TensorView& splits,
                         int64_t num_clouds, const std::optional<Tensor>& cargo,
                         const TransposedList& out);

  /// The first slot in use whose `kernel_index` names no cell, or else P. Waits.
  int64_t (*find_bad_cell)(const Context&, const ConvArgs&);

  void (*zero)(const Context&, const TensorView& out);

  /// [M]: `out_importance`, or 1, over what `normalize` divides the row by. Not for transposed
  /// arguments. Reads neither features nor filters.
  void (*normalized_importance)(const Context&, const ConvArgs&, const TensorView& out);

  /// out[cell, in, o] = sum over the pairs (i, j) of weight * share of the cell * features[j, in] *
  /// out_gradient[i, o]. `normalize` is not set, and only the shape of the filters is read. A row
  /// whose pairs are all skipped adds nothing, whatever its `out_gradient`.
  void (*filter_gradient)(const Context&, const ConvArgs&, const TensorView& out_gradient,
                          const TensorView& out);

  /// Writes the PairResponse of each pair that is not skipped to `out`, [P, 4], without weights.
  void (*pair_responses)(const Context&, const ConvArgs&, const TensorView& out_gradient,
                         const TensorView& out);

  /// From the responses to the gradients of weights and positions, through mapping, window and
  /// normalisation. Not for transposed arguments. Reads neither features nor filters.
  void (*chain_rule)(const Context&, const ConvArgs&, const ChainRuleArgs&);

  /// Sums `pairs`, as `chain_rule` leaves them, over the rows of a list that is grouped by point.
  void (*sum_by_point)(const Context&, const TensorView& pairs, const TensorView& splits,
                       const std::optional<Tensor>& order, const std::optional<Tensor>& points,
                       const std::optional<Tensor>& importance);

  /// May be null. Convolves into `out`, and takes `filter_gradient` from the same sums over the
  /// pairs. Returns false, having done nothing, where it would not beat the two passes.
  bool (*conv_with_filter_gradient)(const Context&, const ConvArgs&, const TensorView& out,
                                    const TensorView& out_gradient,
                                    const TensorView& filter_gradient) = nullptr;

  /// May be null. The features and the result have one 16-bit type, which the filters' values fit.
  /// Rows have a multiple of 8 channels, and are aligned to that.
  void (*narrow_conv)(const Context&, const ConvArgs&, const NarrowConvResults&) = nullptr;
};

}  // namespace nearfield
