#pragma once

#include "algorithms/boxes/contents.h"
#include "algorithms/boxes/nms.h"
#include "core/kernels/boxes.h"

namespace nearfield {

template <class Exec>
BoxKernels portable_box_table() {
  return {.box_iou = portable_box_iou<Exec>,
          .nms = portable_nms<Exec>,
          .points_in_boxes = portable_points_in_boxes<Exec>};
}

}  // namespace nearfield
