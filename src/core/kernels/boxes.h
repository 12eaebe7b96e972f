#pragma once

#include <optional>

#include "nearfield/boxes.h"

namespace nearfield {

/// Rotated boxes.
struct BoxKernels {
  void (*box_iou)(const Context&, const TensorView& a, const TensorView& b, const TensorView& out);

  /// Without `fixed`, waits for the count and returns a new tensor.
  Tensor (*nms)(const Context&, const TensorView& boxes, const TensorView& scores, double threshold,
                const std::optional<Tensor>& fixed);
  void (*points_in_boxes)(const Context&, const TensorView& points, const TensorView& boxes,
                          const BoxContents& out);
};

}  // namespace nearfield
