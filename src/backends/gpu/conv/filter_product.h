#pragma once

// Rows of values times a matrix of filter weights, which is cut into strips of 32 columns.
//
// The kernels of this folder take their matrix products from a class `Products` of the back end:
//   kRowMajorSlabs               how `pack_slabs` has to lay out the filter
//   kMostRows                    of a StripSums
//   Share<kStrips>               like SlabShare
//   StripSums<kRows, kStrips>    a warp's sums. `add(share, rows)` multiplies by one slab of each
//                                strip, and `rows(row, depth)` gives four values of a row.
//                                `for_each(store)` calls `store(row, quad, values)` with this
//                                lane's sums for the columns from 4 * quad on, and `store(to,
//                                pitch)` writes all to shared memory
//   CellSums<kChannels>          see gather_cells.h
//   GradientSums<Tile>           see filter_gradient.h

#include <cstdint>
#include <type_traits>

#include "algorithms/conv/problem.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The matrix is packed in slabs of this depth and width.
inline constexpr int kSlabDepth = 16;
inline constexpr int kSlabWidth = 32;
inline constexpr int kSlabQuads = kSlabWidth / 4;

struct Slab {
  float4 quarters[4][kWarpSize];
};

/// Packs `num_strips` strips of `num_slabs` slabs, from `weight(depth, column)`. Unless they are
/// `row_major`, a lane's four quarters are 4 x 4 weights, from depth 4 * `quad_lane()` and column
/// 4 * `quad_id()` on.
template <class Weight>
void pack_slabs(Executor& exec, Slab* slabs, int64_t num_strips, int64_t num_slabs, bool row_major,
                Weight weight) {
  auto* packed = reinterpret_cast<float4*>(slabs);
  exec.for_each("pack_slabs", num_strips * num_slabs * 4 * kWarpSize, [=] NF_HD(int64_t i) {
    const auto lane = static_cast<int>(i % kWarpSize);
    const auto quarter = static_cast<int>(i / kWarpSize % 4);
    const int64_t slab = i / (4 * kWarpSize);
    const int row = row_major ? (4 * quarter) + (lane / 8) : (lane % 4 * 4) + (quarter / 2 * 2);
    const int within = row_major ? lane % 8 * 4 : (lane / 4 * 4) + (quarter % 2 * 2);
    const int64_t depth = (slab % num_slabs * kSlabDepth) + row;
    const int64_t column = (slab / num_slabs * kSlabWidth) + within;
    const int64_t far_depth = depth + (row_major ? 0 : 1);
    const int64_t far_column = column + (row_major ? 2 : 0);
    packed[i] = {weight(depth, column), weight(depth, column + 1), weight(far_depth, far_column),
                 weight(far_depth, far_column + 1)};
  });
}

/// One lane's share of the slabs at one depth in `kStrips` strips.
template <int kStrips>
struct SlabShare {
  float4 quarters[kStrips][4];

  /// `pitch` is the number of slabs in a strip. Slabs that a block uses once, and so not `kReused`,
  /// are kept out of the L1 cache.
  template <bool kReused>
  NF_DEVICE static SlabShare load(const Slab* slab, int64_t pitch) {
    SlabShare share;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const float4* from = &slab[strip * pitch].quarters[q][lane_id()];
        share.quarters[strip][q] = kReused ? load_constant(from) : load_uncached(from);
      }
    }
    return share;
  }
};

/// Rows of quads in shared memory, as a StripSums takes them.
struct SharedRows {
  const float4* quads;
  int pitch;

  NF_DEVICE float4 operator()(int row, int depth) const {
    return quads[(row * pitch) + (depth / 4)];
  }
};

/// Reads the first `valid` of `kCount` floats, at least one. `kWhole` promises all, and aligned.
template <bool kWhole, int kCount>
NF_DEVICE void load_floats(float (&values)[kCount], const float* from, int valid) {
  if constexpr (kWhole) {
    using Vector =
        std::conditional_t<kCount == 4, float4, std::conditional_t<kCount == 2, float2, float>>;
    *reinterpret_cast<Vector*>(values) = load_constant(reinterpret_cast<const Vector*>(from));
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = i < valid ? load_constant(from + i) : 0;
  }
}

/// Stores those of four adjacent output channels that exist.
NF_DEVICE inline void store_four(const ConvOperands<float>& operands, int64_t row, int channel,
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
