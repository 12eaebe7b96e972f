#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {

__device__ inline int lane_id() { return static_cast<int>(threadIdx.x) % kWarpSize; }

/// Through a shuffle, so that the compiler knows that all lanes agree.
__device__ inline int warp_id() {
  return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kWarpSize, 0);
}

/// The bits of the lanes before this one.
__device__ inline unsigned lower_lanes() { return (1U << lane_id()) - 1; }

/// Combines the values of each group of `kLanes` lanes in a fixed order. All of them get the
/// result.
template <int kLanes = kWarpSize, class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

/// The sum over this lane and those before it, for the first `kLanes` lanes.
template <int kLanes = kWarpSize>
__device__ uint32_t warp_prefix_sum(uint32_t value) {
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
    const uint32_t before = __shfl_up_sync(kAllLanes, value, step);
    if (lane_id() >= step) value += before;
  }
  return value;
}

__device__ inline uint32_t warp_sum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](uint32_t a, uint32_t b) { return a + b; });
#endif
}

__device__ inline uint32_t warp_or(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](uint32_t a, uint32_t b) { return a | b; });
#endif
}

template <class T>
__device__ T warp_max(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_max_sync(kAllLanes, value);
#endif
  return warp_reduce(value, [](T a, T b) { return larger(a, b); });
}

/// For 32-bit integers.
template <class T>
__device__ T warp_min(T value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](T a, T b) { return smaller(a, b); });
#endif
}

}  // namespace nearfield::gpu
