#pragma once

#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/voxel_conv/convolve.h"
#include "backends/cpu/voxel_conv/entry.h"
#include "backends/cpu/voxel_conv/filter_gradient.h"

namespace nearfield::cpu::NF_ISA {

inline VoxelConvOps tuned_voxel_kernels() {
  VoxelConvOps ops = voxel_kernels_with_tuned_maps();
  ops.convolve = [](const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
    voxel::with_element_type(
        out.dtype(), [&]<class T>(std::type_identity<T>) { sparse::convolve<T>(ctx, args, out); });
  };
  ops.filter_gradient = [](const Context& ctx, const VoxelFilterGradientArgs& args,
                           const TensorView& out) {
    voxel::with_element_type(args.features.dtype(), [&]<class T>(std::type_identity<T>) {
      sparse::filter_gradient<T>(ctx, args, out);
    });
  };
  return ops;
}

}  // namespace nearfield::cpu::NF_ISA
