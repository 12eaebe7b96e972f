#pragma once

#include "algorithms/voxels/centers.h"
#include "algorithms/voxels/query.h"
#include "algorithms/voxels/trilinear.h"
#include "algorithms/voxels/voxelize.h"
#include "core/kernels/voxels.h"

namespace nearfield {

template <class Exec>
VoxelKernels portable_voxel_table() {
  return {.voxelize = portable_voxelize<Exec>,
          .voxel_centers = voxel_centers<Exec>,
          .find_outside_grid = find_outside_grid<Exec>,
          .trilinear_corners = portable_trilinear_corners<Exec>,
          .voxel_query = portable_voxel_query<Exec>};
}

}  // namespace nearfield
