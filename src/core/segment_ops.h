#pragma once

// The kernels of segment reductions. Their arguments are as in op_table.h. Values are [rows,
// channels], and no result is empty.

#include <cstdint>
#include <memory>
#include <optional>

#include "nearfield/segments.h"

namespace nearfield {

/// The rows, arranged in slots so that each segment is a range of them.
struct SegmentSlots {
  std::shared_ptr<const int64_t> splits;
  std::shared_ptr<const int32_t> rows;  ///< Of each slot. Null if that is the slot's own number.
  int64_t num_segments, num_rows;
};

/// What an array of indices has to obey.
struct IndexRule {
  int64_t highest;  ///< The lowest is 0.
  bool never_falls;
  bool wants_largest = false;
};

struct IndexSurvey {
  int64_t first_bad;  ///< Its position, or the length if there is none.
  int64_t largest;    ///< At least -1.
};

struct SegmentOps {
  /// Waits. There is at least one index.
  IndexSurvey (*survey)(const Context&, const TensorView& indices, const IndexRule&);

  /// The rows of a segment keep their order. Those whose id is out of range are in none.
  SegmentSlots (*arrange)(const Context&, const TensorView& ids, int64_t num_segments,
                          bool is_sorted);

  /// Writes `out.values`, and `out.positions` if it is there.
  void (*reduce)(const Context&, const SegmentSlots&, const TensorView& values,
                 const SegmentReduceOptions&, const Reduced& out);
  void (*count)(const Context&, const SegmentSlots&, const TensorView& out);
  void (*rank)(const Context&, const SegmentSlots&, const TensorView& out);

  /// With `out_gradient`, writes the gradient instead.
  void (*softmax)(const Context&, const SegmentSlots&, const TensorView& values,
                  const TensorView* out_gradient, bool log, const TensorView& out);

  /// `indices` are int64 splits, or else ids.
  void (*expand)(const Context&, const TensorView& values, const TensorView& indices,
                 bool are_splits, const std::optional<Tensor>& positions, const TensorView& out);
};

}  // namespace nearfield
