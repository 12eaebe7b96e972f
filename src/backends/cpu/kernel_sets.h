#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::cpu {

OpTable portable_kernels();
SearchKernels portable_search_kernels();
SearchKernels basic_search_kernels();
ConvPasses portable_conv_kernels();
VoxelConvOps portable_voxel_conv_kernels();
VoxelConvOps voxel_kernels_with_tuned_maps();
SegmentOps portable_segment_kernels();
OpTable baseline_kernels();
#ifdef __x86_64__
SegmentOps avx2_segment_kernels();
OpTable avx2_kernels();
OpTable avx512_kernels();
#endif

/// The kernel sets that were built and that this processor can run, fastest first.
std::vector<KernelSet> supported_kernel_sets();

/// As `ConvPasses` has it, for every instruction set.
void transpose_list(const Context& ctx, const TensorView& indices, const TensorView& splits,
                    int64_t num_clouds, const std::optional<Tensor>& cargo,
                    const TransposedList& out);

}  // namespace nearfield::cpu
