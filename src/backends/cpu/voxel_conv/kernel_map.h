#pragma once

#include "core/voxel_conv_ops.h"

namespace nearfield::cpu {

/// `VoxelConvOps::fill_map`. Returns false, and writes nothing, if either side has only padding or
/// the sites' bounding box has more than 2^62 sites.
bool fill_map_by_merging(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                         const KernelGeometry& kernel, const KernelMapParts& map);

}  // namespace nearfield::cpu
