#pragma once

// The typed table of ops that every back end fills in. Its arguments have passed the checks in
// src/ops: they are on the context's device, and row-major unless an entry says otherwise.
// Results may be the caller's memory, which is only aligned for its dtype.

#include <array>
#include <cstdint>
#include <optional>

#include "core/conv_passes.h"
#include "core/feature_args.h"
#include "core/indexing_args.h"
#include "core/search_args.h"
#include "core/voxel_args.h"
#include "core/voxel_conv_ops.h"
#include "nearfield/boxes.h"
#include "nearfield/conv.h"
#include "nearfield/neighbors.h"
#include "nearfield/search.h"
#include "nearfield/trilinear.h"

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

/// A rule for the values in a tensor.
enum class Rule : uint8_t {
  splits,        ///< int64 that rise from 0 to `bound`.
  open_splits,   ///< int64 that rise from 0 to at most `bound`.
  index,         ///< int32 or int64 from -1 to below `bound`.
  non_negative,  ///< float32 or float64, and not NaN.
  positive,      ///< Likewise, and finite.
  finite,        ///< float32 or float64.
  small,         ///< Likewise: not finite, or of a magnitude below 2^`bound`.
};

struct OpTable {
  /// Copies `source`, with any strides, to `target`. Their dtypes are equal, or float32 and another
  /// floating-point type, or int32 and int64. An int64 that does not fit saturates.
  void (*convert)(const Context&, const TensorView& source, const TensorView& target);

  /// Lowers the int64 at `first_bad` to the first position that breaks the rule.
  void (*find_violation)(const Context&, const TensorView& values, Rule rule, int64_t bound,
                         int64_t* first_bad);

  /// Lowers `*first_bad` to the first index below -1, or other than -1 after the last row, and
  /// raises `*largest` to the largest index.
  void (*inspect_indices)(const Context&, const TensorView& indices, const TensorView& splits,
                          int64_t* first_bad, int64_t* largest);

  /// Makes unchecked `splits` of `size` items safe to follow, in `out`, which is two entries
  /// longer. Whatever they leave over, which is everything unless they rise from 0 to at most
  /// `size`, goes into the first of two more clouds, or with `into_last` into the second.
  void (*screen_splits)(const Context&, const TensorView& splits, int64_t size, bool into_last,
                        const TensorView& out);

  /// Writes each row's length to `counts`, and zero to `overflow`.
  void (*count_rows)(const Context&, const TensorView& splits, const TensorView& counts,
                     const TensorView& overflow);

  void (*query_indices)(const Context&, const TensorView& splits, const TensorView& out);

  /// Writes 0, k, 2k, ...
  void (*even_splits)(const Context&, int64_t k, const TensorView& splits);

  TreeMemory (*build_index)(const Context&, const CloudsArgs&);

  // The next three take no box, and the two after them need one.

  Neighbors (*radius_search)(const Context&, const RadiusSearchArgs&);
  void (*knn)(const Context&, const SelectArgs&);
  void (*ball_query)(const Context&, const SelectArgs&);
  Neighbors (*periodic_radius_search)(const Context&, const RadiusSearchArgs&);
  void (*periodic_knn)(const Context&, const SelectArgs&);

  void (*geometric_features)(const Context&, const FeatureArgs&);

  void (*farthest_point_sample)(const Context&, const SampleArgs&, const TensorView& out);

  /// Replaces the picks that coincide with earlier ones by their cloud's first finite point.
  void (*repeat_first)(const Context&, const SampleArgs&, const TensorView& picks);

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

  void (*continuous_conv)(const Context&, const ConvArgs&, const TensorView& out);

  /// Like `convert`, between any two dtypes of numbers and by NumPy's rules.
  void (*cast)(const Context&, const TensorView& source, const TensorView& target);

  /// `x` has any strides. Without `fixed`, waits for the count and returns a new tensor.
  Tensor (*nonzero)(const Context&, const TensorView& x, const NonzeroOutputs* fixed);

  /// The number of the first entry that is out of range, or else of all entries. Waits.
  int64_t (*find_bad_entry)(const Context&, const IndexColumn&);

  // The next three take a selection that is not empty, and `values` with any strides. With `check`
  // they wait, and return whether all entries are in range. If not, `set_rows` writes nothing.

  bool (*get_rows)(const Context&, const Selection&, const TensorView& out, bool check);
  bool (*set_rows)(const Context&, const Selection&, const TensorView& values, bool check);

  /// Each sum is taken in the dtype `common`.
  void (*add_rows)(const Context&, const Selection&, const TensorView& values, DType common);

  Voxels (*voxelize)(const Context&, const VoxelizeArgs&);
  void (*voxel_centers)(const Context&, const GridArgs&, const TensorView& cells,
                        const TensorView& out);

  /// The first point that is not between the outer nodes, or else their number. Waits.
  int64_t (*find_outside_grid)(const Context&, const TensorView& points,
                               std::array<int64_t, 3> size);
  void (*trilinear_corners)(const Context&, const TensorView& points, std::array<int64_t, 3> size,
                            const Corners& out);

  // Only a sum may meet an empty row in the next three.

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

  void (*box_iou)(const Context&, const TensorView& a, const TensorView& b, const TensorView& out);

  /// Without `fixed`, waits for the count and returns a new tensor.
  Tensor (*nms)(const Context&, const TensorView& boxes, const TensorView& scores, double threshold,
                const std::optional<Tensor>& fixed);
  void (*points_in_boxes)(const Context&, const TensorView& points, const TensorView& boxes,
                          const BoxContents& out);

  /// Each filled in from a translation unit of its own.
  ConvPasses conv{};
  VoxelConvOps voxel_conv{};
};

}  // namespace nearfield
