#pragma once

// Rotated boxes. A flat one is (x, y, size_x, size_y, angle), and a solid one is (x, y, z, size_x,
// size_y, size_z, angle). x and y are its centre, and z is its bottom. The angle, in radians, turns
// it from the x axis towards the y axis. A box with a negative size, a NaN or an infinity is empty.
//
// Results have the same bits on every device. 16-bit boxes are computed in float32. In the `_into`
// forms, outputs are row-major and share no memory with the inputs.

#include <cstdint>
#include <optional>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct BoxIouOptions {
  bool aligned = false;       ///< Pair row i with row i alone, which gives [A].
  bool intersection = false;  ///< Give the shared area or volume, and not its ratio to the union.
};

/// [A, B]: intersection over union of the boxes `a`, [A, 5 or 7], with the boxes `b`. It is exactly
/// 1 for equal boxes, and 0 for those that are apart or have no area.
NF_API Tensor box_iou(const Context& ctx, const TensorView& a, const TensorView& b,
                      const BoxIouOptions& options = {});

NF_API void box_iou_into(const Context& ctx, const TensorView& a, const TensorView& b,
                         const TensorView& out, const BoxIouOptions& options = {});

/// The gradient of sum(box_iou(a, b) * out_gradient) by `a`. For that by `b`, exchange the two and
/// transpose `out_gradient`. Where two faces coincide, it is the mean of the slopes on either side.
NF_API Tensor box_iou_backward(const Context& ctx, const TensorView& out_gradient,
                               const TensorView& a, const TensorView& b,
                               const BoxIouOptions& options = {});

struct NmsOptions {
  double threshold = 0.5;
  /// Fixes the length. The result is the start of the full one, padded with -1.
  std::optional<int64_t> capacity{};
};

/// Non-maximum suppression. Visits `boxes`, [N, 5 or 7], by falling score, the lowest index first
/// among equals and NaN last. Keeps each unless its IoU with a kept one is above the threshold.
/// Returns their int64 indices in that order. Waits to learn how many, unless `capacity` is set.
NF_API Tensor nms(const Context& ctx, const TensorView& boxes, const TensorView& scores,
                  const NmsOptions& options);

/// The capacity is the length of `out`.
NF_API void nms_into(const Context& ctx, const TensorView& boxes, const TensorView& scores,
                     const TensorView& out, const NmsOptions& options);

struct BoxContents {
  Tensor values;  ///< [M, nsample] int64 indices, or [M, nsample, C] features.
  Tensor counts;  ///< [M] int64: how many slots of each row are not repeats.
};

/// The lowest `nsample` indices among the `points`, [N, 3], in or on each of the solid `boxes`,
/// [M, 7]. A short row repeats itself, and an empty one holds -1. In a dense batch all arrays have
/// a leading B, and indices are local to each cloud.
NF_API BoxContents points_in_boxes(const Context& ctx, const TensorView& points,
                                   const TensorView& boxes, int64_t nsample);

NF_API void points_in_boxes_into(const Context& ctx, const TensorView& points,
                                 const TensorView& boxes, int64_t nsample, const BoxContents& out);

/// The `features`, [N, C] of any dtype, of those points. Zeros for an empty box.
NF_API BoxContents roi_pool(const Context& ctx, const TensorView& points,
                            const TensorView& features, const TensorView& boxes, int64_t nsample);

NF_API void roi_pool_into(const Context& ctx, const TensorView& points, const TensorView& features,
                          const TensorView& boxes, int64_t nsample, const BoxContents& out);

/// [N] int64: the lowest of the boxes that each point is in or on, or -1. The arguments are those
/// of `points_in_boxes`.
NF_API Tensor containing_box(const Context& ctx, const TensorView& points, const TensorView& boxes);

struct BoxCellsOptions {
  std::vector<int64_t> grid{1};  ///< The cells along a box's own x, y and z: one number, or three.
  double margin = 0;             ///< Points this far beyond a box's sides join its outer cells.
  /// Fixes P. The result is the start of the full one, padded with -1.
  std::optional<int64_t> capacity{};
};

/// The P pairs of a box and a point in or on it, by box and then by point.
struct BoxCells {
  Tensor points;  ///< [P] int64. In a dense batch they count into all B * N.
  Tensor cells;   ///< [P] int64: the place in a row-major [M, X, Y, Z], or [B, M, X, Y, Z].
  Tensor count;   ///< 0-d int64: the pairs of the full result.
};

/// Divides each box into equal cells, and finds the points of each. A `segment_reduce` of their
/// features by cell is RoI-aware pooling. Waits to learn P, unless `capacity` is set.
NF_API BoxCells box_cells(const Context& ctx, const TensorView& points, const TensorView& boxes,
                          const BoxCellsOptions& options = {});

}  // namespace nearfield
