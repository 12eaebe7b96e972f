#pragma once

#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The sum over the threads before this one, and in `total` over all. A barrier has to part two
/// calls.
template <int kBlock, class T>
NF_DEVICE T block_prefix(T value, T& total) {
  static_assert(sizeof(T) == sizeof(uint32_t));
  constexpr int kWarps = kBlock / kWarpSize;
  NF_SHARED(warp_sums, T[kWarps]);
  const int warp = thread_id() / kWarpSize;
  const T within = warp_prefix_sum(value);
  if (lane_id() == kWarpSize - 1) warp_sums[warp] = within;
  sync_block();
  const T across = warp_prefix_sum<kWarps>(lane_id() < kWarps ? warp_sums[lane_id()] : 0);
  total = shuffle(across, kWarps - 1);
  return shuffle(across, warp) - warp_sums[warp] + within - value;
}

}  // namespace nearfield::gpu
