#pragma once

#include "backends/cuda/warp.cuh"

namespace nearfield::gpu {

/// The sum over the threads before this one, and in `total` over all. A barrier has to part two
/// calls.
template <int kBlock, class T>
__device__ T block_prefix(T value, T& total) {
  static_assert(sizeof(T) == sizeof(uint32_t));
  constexpr int kWarps = kBlock / kWarpSize;
  __shared__ T warp_sums[kWarps];
  const int warp = threadIdx.x / kWarpSize;
  const T within = warp_prefix_sum(value);
  if (lane_id() == kWarpSize - 1) warp_sums[warp] = within;
  __syncthreads();
  const T across = warp_prefix_sum<kWarps>(lane_id() < kWarps ? warp_sums[lane_id()] : 0);
  total = __shfl_sync(kAllLanes, across, kWarps - 1);
  return __shfl_sync(kAllLanes, across, warp) - warp_sums[warp] + within - value;
}

}  // namespace nearfield::gpu
