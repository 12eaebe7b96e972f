#pragma once

#include <array>
#include <cstdint>

#include "core/voxel_args.h"
#include "nearfield/trilinear.h"

namespace nearfield {

struct VoxelQueryArgs {
  Tensor points, queries, cells, table;
  std::array<int64_t, 3> reach;  ///< Below 2^31.
  double radius;
  bool check;
};

/// Sparse and dense grids.
struct VoxelKernels {
  Voxels (*voxelize)(const Context&, const VoxelizeArgs&);
  void (*voxel_centers)(const Context&, const GridArgs&, const TensorView& cells,
                        const TensorView& out);

  /// The first point that is not between the outer nodes, or else their number. Waits.
  int64_t (*find_outside_grid)(const Context&, const TensorView& points,
                               std::array<int64_t, 3> size);
  void (*trilinear_corners)(const Context&, const TensorView& points, std::array<int64_t, 3> size,
                            const Corners& out);

  /// With `check`, waits, and returns the largest entry that it met past the points, or -1.
  int64_t (*voxel_query)(const Context&, const VoxelQueryArgs&, const TensorView& out);
};

}  // namespace nearfield
