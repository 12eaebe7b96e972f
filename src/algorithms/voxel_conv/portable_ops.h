#pragma once

#include "algorithms/voxel_conv/convolve.h"
#include "algorithms/voxel_conv/fill_map.h"
#include "algorithms/voxel_conv/fold_norm.h"
#include "algorithms/voxel_conv/gradients.h"
#include "algorithms/voxel_conv/new_sites.h"
#include "algorithms/voxel_conv/pool.h"
#include "algorithms/voxel_conv/tabulate_list.h"

namespace nearfield::voxel {

template <class Exec>
VoxelConvOps portable_ops() {
  return {.bounding_box = bounding_box<Exec>,
          .new_sites = new_sites<Exec>,
          .fill_map = fill_map<Exec>,
          .clear_unused_pairs = clear_unused_pairs<Exec>,
          .tabulate_list = tabulate_list<Exec, true>,
          .fold_norm = fold_norm<Exec>,
          .convolve = convolve<Exec>,
          .filter_gradient = filter_gradient<Exec>,
          .bias_gradient = bias_gradient<Exec>,
          .pool = pool<Exec>,
          .pool_gradient = pool_gradient<Exec>};
}

}  // namespace nearfield::voxel
