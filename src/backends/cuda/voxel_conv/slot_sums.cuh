#pragma once

// The convolution with `mma`, by warps that share nothing but the L1 cache.
//
// A product may take its depth in any order, as long as both factors agree. So a lane loads one
// unit of a row straight from global memory, and uses it as its share of two fragments.

#include <array>

#include "backends/cuda/voxel_conv/products.cuh"
#include "backends/gpu/voxel_conv/convolve.h"

namespace nearfield::gpu {

/// A packed filter as [columns, kChunkUnits], in which a lane's sums are 8 consecutive channels.
/// Chunks of 128 bytes have the swizzle of `wgmma`.
template <int kUnits>
struct FragmentLayout {
  static constexpr int kChunkUnits = kUnits;

  __device__ static UnitPlace place(int item, int per_unit) {
    const int column = item / kUnits;
    const int unit = (item % kUnits) ^ (kUnits == 8 ? column % 8 : 0);
    // Lane t of a quad holds the columns 8 j + 2 t and the next, for j below 4.
    return {unit * per_unit, (column & ~0x1e) | ((column & 0x6) << 2) | ((column & 0x18) >> 2),
            true};
  }

  __device__ static void beside() {}
};

/// `sums` are a column group's four fragments, and `lower` chooses the second of their two rows.
__device__ inline std::array<float, 8> eight_of(const float4* sums, bool lower) {
  std::array<float, 8> values;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    values[2 * i] = lower ? sums[i].z : sums[i].x;
    values[(2 * i) + 1] = lower ? sums[i].w : sums[i].y;
  }
  return values;
}

template <Factors kFactors, int kGroups>
struct MmaSlotSums {
  using Layout = FragmentLayout<4>;
  static constexpr int kWarpsTogether = 1;
  static constexpr int kFragments = 4 * kGroups;

  struct Step {
    uint4 weights[kFragments];
    Factor<kFactors, 4> left[kWarpStrips][2];
  };

  float4 sums[kWarpStrips][kFragments]{};

  /// The registers for that are better spent on more warps.
  __device__ static void expect(const uint4* /*filter*/) {}

  __device__ static Step take(const uint4* filter, const uint4 (&units)[kLaneRows], bool /*any*/) {
    Step step;
#pragma unroll
    for (int j = 0; j < kFragments; ++j)
      step.weights[j] = __ldg(filter + lane_id() + (j * kWarpSize));
#pragma unroll
    for (int i = 0; i < kWarpStrips; ++i) {
      const uint4 upper = units[2 * i];
      const uint4 lower = units[(2 * i) + 1];
      step.left[i][0] = Factor<kFactors, 4>(upper.x, lower.x, upper.y, lower.y);
      step.left[i][1] = Factor<kFactors, 4>(upper.z, lower.z, upper.w, lower.w);
    }
    return step;
  }

  __device__ void add(const Step& step) {
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      const uint4 weights = step.weights[j];
      const Factor<kFactors, 2> right[2]{Factor<kFactors, 2>(weights.x, weights.y),
                                         Factor<kFactors, 2>(weights.z, weights.w)};
#pragma unroll
      for (int i = 0; i < kWarpStrips; ++i) add_products(sums[i][j], step.left[i], right);
    }
  }

  template <class Visit>
  __device__ void for_each_eight(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        visit(i, group, eight_of(&sums[i / 2][4 * group], i % 2 == 1));
    }
  }
};

}  // namespace nearfield::gpu
