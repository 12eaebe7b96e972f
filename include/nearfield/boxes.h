#pragma once

// Rotated boxes. A flat one is (x, y, size_x, size_y, angle), and a solid one is (x, y, z, size_x,
// size_y, size_z, angle). x and y are its centre, and z is its bottom. The angle, in radians, turns
// it from the x axis towards the y axis. A box with a negative size, a NaN or an infinity is empty.
//
// Results have the same bits on every device. 16-bit boxes are computed in float32. In the `_into`
// forms, outputs are row-major and share no memory with the inputs.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// [A, B]: intersection over union of the boxes `a`, [A, 5 or 7], with the boxes `b`. It is exactly
/// 1 for equal boxes, and 0 for those that are apart or have no area.
NF_API Tensor box_iou(const Context& ctx, const TensorView& a, const TensorView& b);

NF_API void box_iou_into(const Context& ctx, const TensorView& a, const TensorView& b,
                         const TensorView& out);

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

}  // namespace nearfield
