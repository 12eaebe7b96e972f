#pragma once

// Rows of values times a matrix of filter weights, which is cut into strips of 32 columns.

#include <cstdint>
#include <type_traits>

#include "algorithms/conv/problem.h"
#include "backends/cuda/conv/mma.cuh"

namespace nearfield::gpu {

/// The matrix is packed in slabs of this depth and width, in the order in which lanes read them.
inline constexpr int kSlabDepth = 16;
inline constexpr int kSlabWidth = 32;
inline constexpr int kSlabQuads = kSlabWidth / 4;

struct Slab {
  float4 quarters[4][kWarpSize];
};

/// Packs `num_strips` strips of `num_slabs` slabs, from `weight(depth, column)`.
template <class Weight>
void pack_slabs(Executor& exec, Slab* slabs, int64_t num_strips, int64_t num_slabs, Weight weight) {
  auto* packed = reinterpret_cast<float4*>(slabs);
  exec.for_each("pack_slabs", num_strips * num_slabs * 4 * kWarpSize, [=] __device__(int64_t i) {
    const auto lane = static_cast<int>(i % kWarpSize);
    const auto quarter = static_cast<int>(i / kWarpSize % 4);
    const int64_t slab = i / (4 * kWarpSize);
    const int64_t depth = (slab % num_slabs * kSlabDepth) + (lane % 4 * 4) + (quarter / 2 * 2);
    const int64_t column = (slab / num_slabs * kSlabWidth) + (lane / 4 * 4) + (quarter % 2 * 2);
    packed[i] = {weight(depth, column), weight(depth, column + 1), weight(depth + 1, column),
                 weight(depth + 1, column + 1)};
  });
}

/// One lane's share of the slabs at one depth in `kStrips` strips.
template <int kStrips>
struct SlabShare {
  float4 quarters[kStrips][4];

  /// `pitch` is the number of slabs in a strip. Slabs that a block uses once, and so not `kReused`,
  /// are kept out of the L1 cache.
  template <bool kReused>
  __device__ static SlabShare load(const Slab* slab, int64_t pitch) {
    SlabShare share;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const float4* from = &slab[strip * pitch].quarters[q][lane_id()];
        share.quarters[strip][q] = kReused ? __ldg(from) : __ldcg(from);
      }
    }
    return share;
  }
};

/// A warp's sums for `kRows` rows and the columns of `kStrips` strips.
template <int kRows, int kStrips>
struct StripSums {
  static constexpr int kGroups = kRows / 8;

  float4 sums[kStrips][kGroups][2] = {};

  /// `load(row, depth)` gives a row's four values from that depth within the slab on.
  template <bool kPrecise, class Load>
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

  /// Calls `store(row, quad, values)` with this lane's sums, for the columns from 4 * quad on.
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
};

/// Reads the first `valid` of `kCount` floats, at least one. `kWhole` promises all, and aligned.
template <bool kWhole, int kCount>
__device__ void load_floats(float (&values)[kCount], const float* from, int valid) {
  if constexpr (kWhole) {
    using Vector =
        std::conditional_t<kCount == 4, float4, std::conditional_t<kCount == 2, float2, float>>;
    *reinterpret_cast<Vector*>(values) = __ldg(reinterpret_cast<const Vector*>(from));
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = i < valid ? __ldg(from + i) : 0;
  }
}

/// Stores those of four adjacent output channels that exist.
__device__ inline void store_four(const ConvOperands<float>& operands, int64_t row, int channel,
                                  const float4& sums) {
  const float values[4]{sums.x, sums.y, sums.z, sums.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (channel + i < operands.out_channels) operands.store(row, channel + i, values[i]);
  }
}

/// Whether rows of `channels` floats can be read `count` at a time.
inline bool rows_are_aligned(const float* data, int channels, int count) {
  return channels % count == 0 && reinterpret_cast<uintptr_t>(data) % (count * sizeof(float)) == 0;
}

}  // namespace nearfield::gpu
