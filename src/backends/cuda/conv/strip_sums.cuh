#pragma once

#include "backends/cuda/conv/mma.cuh"
#include "backends/gpu/conv/filter_product.h"

namespace nearfield::gpu {

/// A warp's sums for `kRows` rows and the columns of `kStrips` strips.
template <int kRows, int kStrips, bool kPrecise>
struct MmaStripSums {
  static constexpr int kGroups = kRows / 8;

  float4 sums[kStrips][kGroups][2] = {};

  template <class Load>
  __device__ void add(const SlabShare<kStrips>& slab, Load load) {
    float4 values[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      values[group] = load((8 * group) + quad_id(), 4 * quad_lane());
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      RightFragment<kPrecise> rows[kGroups];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const float4 v = values[group];
        rows[group] =
            half == 0 ? RightFragment<kPrecise>(v.x, v.y) : RightFragment<kPrecise>(v.z, v.w);
      }
#pragma unroll
      for (int tile = 0; tile < 2 * kStrips; ++tile) {
        const float4 w = slab.quarters[tile / 2][(2 * half) + (tile % 2)];
        const LeftFragment<kPrecise> weights(w.x, w.y, w.z, w.w);
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          multiply_add(sums[tile / 2][group][tile % 2], weights, rows[group]);
        }
      }
    }
  }

  template <class Store>
  __device__ void for_each(Store store) const {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const auto& [left, right] = sums[strip][group];
        const int row = (8 * group) + (2 * quad_lane());
        const int quad = (strip * kSlabQuads) + quad_id();
        store(row, quad, float4{left.x, left.z, right.x, right.z});
        store(row + 1, quad, float4{left.y, left.w, right.y, right.w});
      }
    }
  }

  __device__ void store(float4* to, int pitch) const {
    for_each([&](int row, int quad, float4 values) { to[(row * pitch) + quad] = values; });
  }
};

}  // namespace nearfield::gpu
