#pragma once

// Sums bfloat16 features into filter cells, as gpu/conv/gather_cells.h does with floats. Weights
// and cells are rounded to bfloat16, which has the range of float32, and all sums are float32.

#include <cuda_bf16.h>

#include <cstdint>

#include "backends/gpu/conv/gather_cells.h"

namespace nearfield::gpu {

using BrainChunk = Chunk<32>;

/// The words of a chunk's cells, in groups of eight values.
inline constexpr int kChunkOctets = BrainChunk::kSize / 8;
inline constexpr int kPlaneOctets = kChunkOctets / BrainChunk::kPlanes;

/// The row of the [cells * channels, Cout] filter that goes with a place among a chunk's cells, or
/// -1 for padding.
NF_HD inline int brain_filter_row(const BrainChunk& chunk, int place, int channels) {
  const int tile = (2 * (place / 256)) + (place / 4 % 2);
  return chunk.filter_row((tile * 128) + (place / 8 % kWarpSize * 4) + (place % 4), channels);
}

__device__ inline uint32_t two_brain_halves(float low, float high) {
  return bits_as<uint32_t>(static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(low, high)));
}

/// The low halves of two words, or with `high` the others.
__device__ inline uint32_t halves_of(uint32_t first, uint32_t second, bool high) {
  return __byte_perm(first, second, high ? 0x7632 : 0x5410);
}

/// sums += a * b, 16 deep. A lane holds four depths of the rows `quad_id()` (x and z) and that + 8
/// (y and w), and the same depths of the column `quad_id()`. The sums lie as in mma.cuh.
__device__ inline void multiply_brain_halves(float4& sums, const uint4& a, uint32_t near,
                                             uint32_t far) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(near), "r"(far));
#else
  __trap();
#endif
}

class BrainGatherer {
 public:
  __device__ BrainGatherer(const BrainChunk& chunk, const BrainHalf* features, int channels)
      : cell_{static_cast<float>(chunk.x(quad_id())), static_cast<float>(chunk.y(quad_id())),
              static_cast<float>(chunk.first_plane)},
        row_zero_(reinterpret_cast<const char*>(features + chunk.channel(quad_id()) - channels)),
        row_bytes_(channels * static_cast<int>(sizeof(BrainHalf))),
        has_channels_(chunk.channel(quad_id()) < channels) {}

  /// Calls `store(octet, values)` for each of this lane's groups of cells, after setting `row`. The
  /// first taps are `arriving`, and afterwards the first of `next_row()` are.
  template <class NextRow, class Store>
  __device__ void gather(const Taps& taps, Range pairs, NextRow next_row, ArrivingTaps& arriving,
                         TapBatch& batch, unsigned& planes, Store store) const {
    float4 sums[BrainChunk::kTiles] = {};
    planes = 0;
#pragma unroll 1
    do {
      sync_warp();
      const PlaneEnds ends = arriving.store_by_plane(batch, cell_.z);
      sync_warp();
      planes |= ends.planes();
      pairs.begin += arriving.count();
      Features next = load(batch, 0);
      arriving = ArrivingTaps(taps, pairs.size() > 0 ? pairs : next_row());
#pragma unroll
      for (int first = 0; first < TapBatch::kSize; first += kStep) {
        if (first >= ends.all) break;
        const Features features = next;
        if (first + kStep < TapBatch::kSize) next = load(batch, first + kStep);
        add_step(batch, first, ends, features, sums);
      }
    } while (pairs.size() > 0);
#pragma unroll
    for (int tile = 0; tile < BrainChunk::kTiles; tile += 2) {
      const float4 a = sums[tile];
      const float4 b = sums[tile + 1];
      store((tile / 2 * kWarpSize) + lane_id(),
            uint4{two_brain_halves(a.x, a.y), two_brain_halves(a.z, a.w),
                  two_brain_halves(b.x, b.y), two_brain_halves(b.z, b.w)});
    }
  }

 private:
  static constexpr int kStep = 16;

  /// Four channels of each of this lane's four pairs in a step.
  struct Features {
    uint2 values[4] = {};
  };

  __device__ Features load(const TapBatch& taps, int first) const {
    Features features;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t number = taps.numbers[first + (4 * i) + quad_lane()];
      const char* row = row_address(row_zero_, static_cast<int32_t>(number), row_bytes_);
      if (number != 0 && has_channels_)
        features.values[i] = load_constant(reinterpret_cast<const uint2*>(row));
    }
    return features;
  }

  __device__ void add_step(const TapBatch& taps, int first, PlaneEnds ends,
                           const Features& features, float4 (&sums)[BrainChunk::kTiles]) const {
    float left[4], right[4], z[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Sample<float> sample = taps.samples[first + (4 * i) + quad_lane()];
      const float line = cell_share(sample.y, cell_.y) * sample.weight;
      left[i] = line * cell_share(sample.x, cell_.x);
      right[i] = line * cell_share(sample.x, cell_.x + 1);
      z[i] = sample.z - cell_.z;
    }
    uint32_t near[4], far[4];
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const auto word = [&](int i) { return c < 2 ? features.values[i].x : features.values[i].y; };
      near[c] = halves_of(word(0), word(1), c % 2 != 0);
      far[c] = halves_of(word(2), word(3), c % 2 != 0);
    }
#pragma unroll
    for (int plane = 0; plane < BrainChunk::kPlanes; ++plane) {
      if (!ends.reach(plane, first, kStep)) continue;
      float shares[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) shares[i] = cell_share(z[i], plane);
      const auto two = [&](const float (&line)[4], int i) {
        return two_brain_halves(line[i] * shares[i], line[i + 1] * shares[i + 1]);
      };
      const uint4 cells{two(left, 0), two(right, 0), two(left, 2), two(right, 2)};
#pragma unroll
      for (int c = 0; c < 4; ++c)
        multiply_brain_halves(sums[(4 * plane) + c], cells, near[c], far[c]);
    }
  }

  Vec3<float> cell_;
  const char* row_zero_;  // where this lane's features of point number 0 would be
  int32_t row_bytes_;
  bool has_channels_;
};

}  // namespace nearfield::gpu
