#include "algorithms/voxel_conv/new_sites.h"

#include "backends/cuda/voxel_conv/map_steps.cuh"
#include "backends/cuda/warp.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 8;  // of a thread, all in flight at once

__global__ void __launch_bounds__(kThreads)
    bounding_box_kernel(const voxel::Sites sites, voxel::BoxReach* reach) {
  __shared__ int32_t ends[2][1 + kSiteAxes];
  if (threadIdx.x <= kSiteAxes) {
    ends[0][threadIdx.x] = INT32_MAX;
    ends[1][threadIdx.x] = INT32_MIN;
  }
  __syncthreads();
  const auto [low, high] = voxel::ends_of<kRows>(
      sites, (int64_t{blockIdx.x} * kThreads * kRows) + threadIdx.x, kThreads);
#pragma unroll
  for (int c = 0; c <= kSiteAxes; ++c) {
    const int32_t lowest = warp_min(low[c]);
    const int32_t highest = warp_max(high[c]);
    if (lane_id() == 0) {
      atomicMin(&ends[0][c], lowest);
      atomicMax(&ends[1][c], highest);
    }
  }
  __syncthreads();
  if (const auto c = static_cast<int>(threadIdx.x); c <= kSiteAxes) {
    reach->include<Executor>(c, ends[0][c], ends[1][c]);
  }
}

}  // namespace

SiteBox tuned_bounding_box(const Context& ctx, const TensorView& coordinates) {
  Executor exec(ctx);
  const voxel::Sites sites(coordinates);
  const auto reach = exec.scratch<voxel::BoxReach>(1);
  exec.zero(reach.get(), sizeof(voxel::BoxReach));
  exec.launch("bounding_box", bounding_box_kernel,
              {blocks_for(sites.size(), kThreads * kRows), kThreads}, sites, reach.get());
  return exec.read(reach.get()).box();
}

NewSites tuned_new_sites(const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                         const SiteBox& bounds, std::optional<int64_t> capacity) {
  return voxel::new_sites<ShortSortExecutor>(ctx, inputs, kernel, bounds, capacity);
}

}  // namespace nearfield::gpu
