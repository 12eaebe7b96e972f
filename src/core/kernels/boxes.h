#pragma once

#include <optional>

#include "nearfield/boxes.h"

namespace nearfield {

/// Rotated boxes.
struct BoxKernels {
  void (*box_iou)(const Context&, const TensorView& a, const TensorView& b, const BoxIouOptions&,
                  const TensorView& out);
  void (*box_iou_backward)(const Context&, const TensorView& out_gradient, const TensorView& a,
                           const TensorView& b, const BoxIouOptions&, const TensorView& out);

  /// Without `fixed`, waits for the count and returns a new tensor.
  Tensor (*nms)(const Context&, const TensorView& boxes, const TensorView& scores, double threshold,
                const std::optional<Tensor>& fixed);
  void (*points_in_boxes)(const Context&, const TensorView& points, const TensorView& boxes,
                          const BoxContents& out);
  void (*containing_box)(const Context&, const TensorView& points, const TensorView& boxes,
                         const TensorView& out);

  /// The grid has three numbers.
  BoxCells (*box_cells)(const Context&, const TensorView& points, const TensorView& boxes,
                        const BoxCellsOptions&);
};

}  // namespace nearfield
