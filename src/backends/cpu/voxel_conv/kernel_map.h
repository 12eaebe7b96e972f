#pragma once

#include <optional>

#include "core/voxel_conv_ops.h"

namespace nearfield::cpu {

/// `VoxelConvOps::fill_map`. Returns false, and writes nothing, if either side has only padding or
/// the sites' bounding box has more than 2^62 sites.
bool fill_map_by_merging(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                         const KernelGeometry& kernel, const KernelMapParts& map);

/// `VoxelConvOps::new_sites` without a capacity. Gives nothing for bounds of more than 2^62 sites.
std::optional<Tensor> new_sites_by_numbers(const Context& ctx, const TensorView& inputs,
                                           const KernelGeometry& kernel, const SiteBox& bounds);

}  // namespace nearfield::cpu
