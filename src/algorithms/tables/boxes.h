#pragma once

#include "algorithms/boxes/cells.h"
#include "algorithms/boxes/contents.h"
#include "algorithms/boxes/nms.h"
#include "algorithms/boxes/overlap_gradient.h"
#include "core/kernels/boxes.h"

namespace nearfield {

template <class Exec>
BoxKernels portable_box_table() {
  return {.box_iou = portable_box_iou<Exec>,
          .box_iou_backward = portable_box_iou_backward<Exec>,
          .nms = portable_nms<Exec>,
          .points_in_boxes = portable_points_in_boxes<Exec>,
          .containing_box = portable_containing_box<Exec>,
          .box_cells = portable_box_cells<Exec>};
}

}  // namespace nearfield
