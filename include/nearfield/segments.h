#pragma once

// Reductions over groups of rows. `values` is [N, ...] with N below 2^31, and each column is
// reduced by itself. 16-bit values are computed in float32. The rows of a segment are combined in
// their order, long ones piece by piece, so results are deterministic. Those that take no
// exponential have the same bits on every device.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Which rows belong together. Exactly one of `splits` and `ids` is given, as int32 or int64.
struct Segments {
  /// [S + 1], never falling and within 0 to N. Segment s is the rows from splits[s] to before
  /// splits[s + 1], and the rows before the first or after the last are in none.
  std::optional<TensorView> splits{};
  std::optional<TensorView> ids{};  ///< [N]: the segment of each row.
  /// S, for `ids`. By default their largest plus one, for a wait on a GPU.
  std::optional<int64_t> num_segments{};
  bool is_sorted = false;  ///< Says that the ids never fall, which saves sorting them.
  /// Check the splits or ids, for a wait on a GPU. If false, a row whose id is out of range is in
  /// no segment, and splits or sorted ids that fall give unspecified values.
  bool check = true;
};

enum class SegmentReduction : uint8_t { sum, mean, prod, min, max, logsumexp };

struct SegmentReduceOptions {
  SegmentReduction reduce = SegmentReduction::sum;
  bool skip_nan = false;          ///< For `min` and `max`, where a NaN wins otherwise.
  bool return_positions = false;  ///< For `min` and `max`.
  bool return_counts = false;
};

struct Reduced {
  Tensor values;  ///< [S, ...]
  /// int64, of the same shape: the lowest row with each value, or -1 for an empty segment.
  std::optional<Tensor> positions;
  std::optional<Tensor> counts;  ///< [S] int64: the rows of each segment.
};

/// Values are floating-point or, except for `logsumexp`, int32 or int64, and keep their dtype. An
/// empty segment gives 0, but 1 for `prod` and minus infinity for `logsumexp`. Sums and products of
/// integers wrap around. Their mean never overflows, and rounds towards zero.
NF_API Reduced segment_reduce(const Context& ctx, const TensorView& values,
                              const Segments& segments, const SegmentReduceOptions& options = {});

/// [N, ...]: the softmax within each segment, or its logarithm. Rows in no segment give 0.
NF_API Tensor segment_softmax(const Context& ctx, const TensorView& values,
                              const Segments& segments, bool log = false);

/// The gradient of sum(segment_softmax(values) * out_gradient) by the values.
NF_API Tensor segment_softmax_backward(const Context& ctx, const TensorView& out_gradient,
                                       const TensorView& values, const Segments& segments,
                                       bool log = false);

struct SegmentExpandOptions {
  /// N, for `splits`. By default the last of them, for a wait on a GPU.
  std::optional<int64_t> num_rows{};
  /// Those of `segment_reduce`. Only they get a value, as in the gradient of a minimum or maximum.
  std::optional<TensorView> positions{};
};

/// [N, ...]: for each row, what `values`, [S, ...], has for its segment. Rows in no segment give 0.
/// This is the gradient of a sum. It takes the dtypes of `segment_reduce`.
NF_API Tensor segment_expand(const Context& ctx, const TensorView& values, const Segments& segments,
                             const SegmentExpandOptions& options = {});

/// [N] int64: for each row, how many earlier rows have its id. Takes `ids` only. Rows in no segment
/// give -1.
NF_API Tensor segment_ranks(const Context& ctx, const Segments& segments);

}  // namespace nearfield
