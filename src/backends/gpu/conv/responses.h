#pragma once

// With few output channels it is cheaper to multiply first: each point's features times each cell's
// matrix gives four numbers a cell, and a pair then reads those instead of all input channels.

#include <cstdint>

#include "backends/gpu/conv/filter_product.h"

namespace nearfield::gpu {

inline constexpr int kResponseWarps = 8;

struct Responses {
  const float* features;
  int num_points;
  int channels;
  const Slab* slabs;
  int num_slabs;
  int num_strips;
  float4* out;  ///< [points, num_strips * kSlabQuads]
};

/// A warp multiplies a few points by one strip. `kAligned` is as in `rows_are_aligned`.
template <class Products, bool kAligned>
NF_DEVICE void responses_kernel(Block<kResponseWarps * kWarpSize, 2> block, const Responses& job) {
  constexpr int kRows = Products::kMostRows;
  constexpr int kSlabsPerSum = 8;
  const int64_t task = (int64_t{block.x} * kResponseWarps) + warp_id();
  const int64_t first_point = task / job.num_strips * kRows;
  const auto strip = static_cast<int>(task % job.num_strips);
  if (first_point >= job.num_points) return;

  const Slab* slabs = job.slabs + (int64_t{strip} * job.num_slabs);
  for (int first = 0; first < job.num_slabs; first += kSlabsPerSum) {
    typename Products::template StripSums<kRows, 1> sums;
#pragma unroll 2
    for (int slab = first; slab < smaller(first + kSlabsPerSum, job.num_slabs); ++slab) {
      sums.add(SlabShare<1>::load<true>(slabs + slab, 0), [&](int row, int depth) {
        const int64_t point = smaller<int64_t>(first_point + row, job.num_points - 1);
        const int channel = (slab * kSlabDepth) + depth;
        alignas(16) float values[4] = {};
        if (channel < job.channels) {
          load_floats<kAligned>(values, job.features + (point * job.channels) + channel,
                                job.channels - channel);
        }
        return float4{values[0], values[1], values[2], values[3]};
      });
    }
    sums.for_each([&](int row, int cell, float4 values) {
      const int64_t point = first_point + row;
      if (point >= job.num_points) return;
      float4& stored = job.out[((point * job.num_strips + strip) * kSlabQuads) + cell];
      if (first > 0) values += stored;
      stored = values;
    });
  }
}

}  // namespace nearfield::gpu
