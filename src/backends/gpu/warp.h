#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// The bits of the lanes before this one.
NF_DEVICE inline unsigned lower_lanes() { return (1U << lane_id()) - 1; }

// Matrix products see a warp as eight quads of four lanes.
NF_DEVICE inline int quad_id() { return lane_id() / 4; }
NF_DEVICE inline int quad_lane() { return lane_id() % 4; }

NF_DEVICE inline void operator+=(float4& sum, const float4& term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

/// Combines the values of each group of `kLanes` lanes in a fixed order. All of them get the
/// result.
template <int kLanes = kWarpSize, class T, class Combine>
NF_DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value = combine(value, shuffle_xor(value, step));
  return value;
}

/// The sum over this lane and those before it, for the first `kLanes` lanes.
template <int kLanes = kWarpSize>
NF_DEVICE uint32_t warp_prefix_sum(uint32_t value) {
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
    const uint32_t before = shuffle_up(value, step);
    if (lane_id() >= step) value += before;
  }
  return value;
}

template <class Whole = WholeWarp>
NF_DEVICE uint32_t warp_sum(uint32_t value) {
  if constexpr (Whole::kReduces) {
    return Whole::sum(value);
  } else {
    return warp_reduce(value, [](uint32_t a, uint32_t b) { return a + b; });
  }
}

template <class Whole = WholeWarp>
NF_DEVICE uint32_t warp_or(uint32_t value) {
  if constexpr (Whole::kReduces) {
    return Whole::any_bits(value);
  } else {
    return warp_reduce(value, [](uint32_t a, uint32_t b) { return a | b; });
  }
}

template <class T, class Whole = WholeWarp>
NF_DEVICE T warp_max(T value) {
  if constexpr (Whole::kReduces && std::is_integral_v<T> && sizeof(T) == 4) {
    return Whole::max(value);
  } else {
    return warp_reduce(value, [](T a, T b) { return larger(a, b); });
  }
}

/// The largest of distances, where -1 stands for none.
template <class T>
NF_DEVICE T warp_farthest(T distance) {
  // As signed integers, distances sort like their values, with -1 first.
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  return bits_as<T>(warp_max(bits_as<Bits>(distance)));
}

template <class T, class Whole = WholeWarp>
NF_DEVICE T warp_min(T value) {
  if constexpr (Whole::kReduces && std::is_integral_v<T> && sizeof(T) == 4) {
    return Whole::min(value);
  } else {
    return warp_reduce(value, [](T a, T b) { return smaller(a, b); });
  }
}

}  // namespace nearfield::gpu
