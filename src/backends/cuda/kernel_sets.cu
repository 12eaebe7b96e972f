#include "backends/cuda/conv/kernels.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/runtime.h"
#include "backends/cuda/voxel_conv/kernels.h"
#include "backends/gpu/kernels.h"

namespace nearfield::gpu {

std::vector<KernelSet> supported_kernel_sets(int device, int architecture) {
  std::vector<KernelSet> sets{{"portable", portable_table()}};
  const auto add = [&](const char* name) -> OpTable& {
    return sets.insert(sets.begin(), {name, sets.front().ops})->ops;
  };
  OpTable& oldest = add("sm_75");
  oldest = shared_table();
  oldest.voxel_conv = tuned_voxel_conv_table(TensorCores::sm_75);
  if (architecture < 80) return sets;
  OpTable& narrow = add("sm_80");
  narrow.continuous_conv = tuned_continuous_conv<false>;
  narrow.conv.filter_gradient = tuned_filter_gradient<false>;
  narrow.conv.narrow_conv = tuned_narrow_conv<false>;
  narrow.conv.pair_responses = tuned_pair_responses;
  narrow.voxel_conv = tuned_voxel_conv_table(TensorCores::sm_80);
  if (device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device) < kWideChunkBytes)
    return sets;
  OpTable& wide = add("sm_90");
  wide.continuous_conv = tuned_continuous_conv<true>;
  wide.conv.filter_gradient = tuned_filter_gradient<true>;
  wide.conv.narrow_conv = tuned_narrow_conv<true>;
  wide.conv.conv_with_filter_gradient = tuned_conv_with_filter_gradient;
  if (device_attribute(cudaDevAttrComputeCapabilityMajor, device) == 9) {
    wide.voxel_conv = tuned_voxel_conv_table(TensorCores::sm_90a);
  }
  return sets;
}

}  // namespace nearfield::gpu
