#include "algorithms/voxel_conv/new_sites.h"

#include "backends/gpu/kernels.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 8;  // of a thread, all in flight at once

NF_DEVICE void bounding_box_kernel(Block<kThreads> block, const voxel::Sites& sites,
                                   voxel::BoxReach* reach) {
  NF_SHARED(ends, int32_t[2][1 + kSiteAxes]);
  if (thread_id() <= kSiteAxes) {
    ends[0][thread_id()] = INT32_MAX;
    ends[1][thread_id()] = INT32_MIN;
  }
  sync_block();
  const auto [low, high] =
      voxel::ends_of<kRows>(sites, (int64_t{block.x} * kThreads * kRows) + thread_id(), kThreads);
#pragma unroll
  for (int c = 0; c <= kSiteAxes; ++c) {
    const int32_t lowest = warp_min(low[c]);
    const int32_t highest = warp_max(high[c]);
    if (lane_id() == 0) {
      SharedAtomics::min(&ends[0][c], lowest);
      SharedAtomics::max(&ends[1][c], highest);
    }
  }
  sync_block();
  if (const auto c = static_cast<int>(thread_id()); c <= kSiteAxes) {
    reach->include<Executor>(c, ends[0][c], ends[1][c]);
  }
}

}  // namespace

SiteBox tuned_bounding_box(const Context& ctx, const TensorView& coordinates) {
  Executor exec(ctx);
  const voxel::Sites sites(coordinates);
  const auto reach = exec.scratch<voxel::BoxReach>(1);
  exec.zero(reach.get(), sizeof(voxel::BoxReach));
  exec.launch("bounding_box", kernel<bounding_box_kernel>(),
              {blocks_for(sites.size(), kThreads * kRows), kThreads}, sites, reach.get());
  return exec.read(reach.get()).box();
}

NewSites tuned_new_sites(const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                         const SiteBox& bounds, std::optional<int64_t> capacity) {
  return voxel::new_sites<ShortSortExecutor>(ctx, inputs, kernel, bounds, capacity);
}

}  // namespace nearfield::gpu
