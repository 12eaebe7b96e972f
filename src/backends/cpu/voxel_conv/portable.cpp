#include "algorithms/voxel_conv/portable_ops.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/voxel_conv/kernel_map.h"

namespace nearfield::cpu {

VoxelConvOps portable_voxel_conv_kernels() { return voxel::portable_ops<Executor>(); }

VoxelConvOps voxel_kernels_with_tuned_maps() {
  VoxelConvOps ops = portable_voxel_conv_kernels();
  ops.new_sites = [](const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                     const SiteBox& bounds, std::optional<int64_t> capacity) {
    if (const auto found =
            capacity ? std::nullopt : new_sites_by_numbers(ctx, inputs, kernel, bounds)) {
      return NewSites{.coordinates = *found};
    }
    return voxel::new_sites<Executor>(ctx, inputs, kernel, bounds, capacity);
  };
  ops.fill_map = [](const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                    const KernelGeometry& kernel, const KernelMapParts& map) {
    if (!fill_map_by_merging(ctx, inputs, outputs, kernel, map)) {
      voxel::fill_map<Executor>(ctx, inputs, outputs, kernel, map);
    }
  };
  ops.tabulate_list = voxel::tabulate_list<Executor, false>;
  return ops;
}

}  // namespace nearfield::cpu
