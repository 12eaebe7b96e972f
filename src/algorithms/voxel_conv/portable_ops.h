#pragma once

#include "algorithms/voxel_conv/convolve.h"
#include "algorithms/voxel_conv/fill_map.h"
#include "algorithms/voxel_conv/gradients.h"
#include "algorithms/voxel_conv/new_sites.h"

namespace nearfield::voxel {

template <class Exec>
VoxelConvOps portable_ops() {
  return {.bounding_box = bounding_box<Exec>,
          .new_sites = new_sites<Exec>,
          .fill_map = fill_map<Exec>,
          .convolve = convolve<Exec>,
          .filter_gradient = filter_gradient<Exec>,
          .bias_gradient = bias_gradient<Exec>};
}

}  // namespace nearfield::voxel
