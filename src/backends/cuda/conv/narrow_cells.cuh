#pragma once

// Sums 16-bit features into filter cells, as gpu/conv/gather_cells.h does with floats. Weights and
// cells are rounded to the type of the features, and all sums are float32. bfloat16 has the range
// for that. In float16, the weights and then the cells of each row are scaled by a power of two.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "backends/cuda/async_copy.cuh"
#include "backends/cuda/voxel_conv/products.cuh"
#include "backends/gpu/conv/gather_cells.h"

namespace nearfield::gpu {

using NarrowChunk = Chunk<32>;

/// The words of a chunk's cells, in groups of eight values.
inline constexpr int kChunkOctets = NarrowChunk::kSize / 8;
inline constexpr int kPlaneOctets = kChunkOctets / NarrowChunk::kPlanes;

/// The row of the [cells * channels, Cout] filter that goes with a place among a chunk's cells, or
/// -1 for padding.
NF_HD inline int narrow_filter_row(const NarrowChunk& chunk, int place, int channels) {
  const int tile = (2 * (place / 256)) + (place / 4 % 2);
  const int lane = place / 8 % kWarpSize;
  // A tile has eight channels that follow each other. In a Chunk it has every fourth.
  const int channel = (8 * (tile % 4)) + (2 * (lane % 4)) + (place % 2);
  const int element = (128 * ((tile / 4 * 4) + (channel % 4))) + (16 * (lane / 4)) +
                      (4 * (channel / 8)) + (place & 2) + (channel / 4 % 2);
  return chunk.filter_row(element, channels);
}

template <Factors kFactors>
__device__ uint32_t two_halves(float low, float high) {
  if constexpr (kFactors == Factors::float16) {
    return bits_as<uint32_t>(static_cast<__half2_raw>(__floats2half2_rn(low, high)));
  } else {
    return bits_as<uint32_t>(static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(low, high)));
  }
}

/// sums += a * b, 16 deep. A lane holds four depths of the rows `quad_id()` (x and z) and that + 8
/// (y and w), and the same depths of the column `quad_id()`. The sums lie as in mma.cuh.
template <Factors kFactors>
__device__ void multiply_halves(float4& sums, const uint4& a, uint32_t near, uint32_t far) {
  add_product(sums, Factor<kFactors, 4>(a.x, a.y, a.z, a.w), Factor<kFactors, 2>(near, far));
}

/// The exponent is that of a normal float.
__device__ inline float power_of_two(int exponent) {
  return __int_as_float((exponent + 127) << 23);
}

/// What a row has in one chunk.
struct NarrowRow {
  uint16_t planes = 0;   ///< A bit for each that may hold something other than zeros.
  int16_t exponent = 0;  ///< Of the power of two that its cells are to be multiplied by.
};

template <Factors kFactors>
class NarrowGatherer {
 public:
  __device__ NarrowGatherer(const NarrowChunk& chunk, const uint16_t* features, int channels)
      : cell_{static_cast<float>(chunk.x(quad_id())), static_cast<float>(chunk.y(quad_id())),
              static_cast<float>(chunk.first_plane)},
        row_zero_(reinterpret_cast<const char*>(features + chunk.first_channel + (8 * quad_lane()) -
                                                channels)),
        row_bytes_(channels * static_cast<int>(sizeof(uint16_t))),
        has_channels_(chunk.first_channel + (8 * quad_lane()) < channels) {}

  /// Writes a row's cells to `cells` in shared memory, where its features lie until then. Calls
  /// `keep(row, octet, values)` for this lane's share. The first taps are `arriving`, and
  /// afterwards the first of `next_row()` are.
  template <class NextRow, class Keep>
  __device__ NarrowRow gather(const Taps& taps, Range pairs, NextRow next_row,
                              ArrivingTaps& arriving, TapBatch& batch, uint4* cells,
                              Keep keep) const {
    Sums sums = {};
    NarrowRow row{.exponent = kScales ? kLowestExponent : 0};
#pragma unroll 1
    do {
      sync_warp();
      const PlaneEnds ends = arriving.store_by_plane(batch, cell_.z);
      sync_warp();
      fetch(batch, ends.all, cells);
      pairs.begin += arriving.count();
      arriving = ArrivingTaps(taps, pairs.size() > 0 ? pairs : next_row());
      if constexpr (kScales) scale_weights(batch, ends.all, row, sums);
      row.planes |= ends.planes();
#pragma unroll
      for (int first = 0; first < TapBatch::kSize; first += kStep) {
        if (first >= ends.all) break;
        __pipeline_wait_prior(((TapBatch::kSize - first) / kStep) - 1);
        sync_warp();
        add_step(batch, first, ends, cells, sums);
      }
    } while (pairs.size() > 0);
    if constexpr (kScales) scale_cells(row, sums);
    sync_warp();
#pragma unroll
    for (int tile = 0; tile < NarrowChunk::kTiles; tile += 2) {
      const float4 a = sums[tile];
      const float4 b = sums[tile + 1];
      const uint4 values{two_halves<kFactors>(a.x, a.y), two_halves<kFactors>(a.z, a.w),
                         two_halves<kFactors>(b.x, b.y), two_halves<kFactors>(b.z, b.w)};
      const int octet = (tile / 2 * kWarpSize) + lane_id();
      cells[octet] = values;
      keep(row, octet, values);
    }
    return row;
  }

 private:
  using Sums = float4[NarrowChunk::kTiles];

  static constexpr int kStep = 16;
  static constexpr bool kScales = kFactors == Factors::float16;
  static constexpr int kLowestExponent = -126;
  static_assert(4 * TapBatch::kSize <= kChunkOctets);

  /// Where a tap's group of eight channels lies, so that those of eight taps share no bank.
  __device__ static int place_of(int tap, int octet) { return (4 * tap) + (octet ^ (tap / 2 % 4)); }

  /// Starts a group of copies for each step.
  __device__ void fetch(const TapBatch& taps, int count, uint4* features) const {
    uint4* to = features + place_of(quad_id(), quad_lane());
#pragma unroll
    for (int first = 0; first < TapBatch::kSize; first += kStep) {
      if (first < count) {
#pragma unroll
        for (int tap = first; tap < first + kStep; tap += 8) {
          const uint32_t number = taps.numbers[tap + quad_id()];
          copy_or_zero(to + (4 * tap),
                       row_address(row_zero_, static_cast<int32_t>(number), row_bytes_),
                       number != 0 && has_channels_);
        }
      }
      __pipeline_commit();
    }
  }

  /// The right factors of eight taps, for each tile of a plane.
  __device__ static uint4 load_columns(const uint4* features) {
    const int depth = lane_id() % 8;
    const uint4* row = features + place_of((4 * (depth % 2)) + (depth / 2), lane_id() / 8);
    uint4 words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(row))
                 : "memory");
    return words;
  }

  /// The power of two to divide by, so that the warp's largest value is just under 2^15.
  __device__ static int excess(float largest) {
    return (warp_max(__float_as_int(largest)) >> 23) - 127 - 14;
  }

  __device__ static void multiply(Sums& sums, float factor) {
#pragma unroll
    for (float4& sum : sums) sum = {sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor};
  }

  /// The exponent rises with the largest weight so far.
  __device__ static void scale_weights(TapBatch& taps, int count, NarrowRow& row, Sums& sums) {
    float weights[2];
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int tap = (i * kWarpSize) + lane_id();
      weights[i] = tap < count ? taps.samples[tap].weight : 0;
      if (is_finite(weights[i])) largest = larger(absolute(weights[i]), largest);
    }
    const int exponent = larger<int>(excess(largest), row.exponent);
    if (exponent > row.exponent && row.planes != 0)
      multiply(sums, power_of_two(larger(row.exponent - exponent, int{kLowestExponent})));
    row.exponent = static_cast<int16_t>(exponent);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      taps.samples[(i * kWarpSize) + lane_id()].weight = weights[i] * power_of_two(-exponent);
  }

  __device__ static void scale_cells(NarrowRow& row, Sums& sums) {
    const auto largest_of = [&](auto size) {
      float largest = 0;
#pragma unroll
      for (const float4& sum : sums) {
        largest =
            fmaxf(fmaxf(fmaxf(size(sum.x), size(sum.y)), fmaxf(size(sum.z), size(sum.w))), largest);
      }
      return largest;
    };
    float largest = largest_of([](float sum) { return fabsf(sum); });
    // An infinite feature must not cost the other channels their digits.
    if (!is_finite(largest))
      largest = largest_of([](float sum) { return is_finite(sum) ? fabsf(sum) : 0; });
    const int exponent =
        clamped(row.exponent + larger(excess(largest), -64), int{kLowestExponent}, 127);
    multiply(sums, power_of_two(row.exponent - exponent));
    row.exponent = static_cast<int16_t>(exponent);
  }

  __device__ void add_step(const TapBatch& taps, int first, PlaneEnds ends, const uint4* features,
                           Sums& sums) const {
    const uint4 near = load_columns(features + (4 * first));
    const uint4 far = load_columns(features + (4 * (first + 8)));
    float left[4], right[4], z[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Sample<float> sample = taps.samples[first + (4 * i) + quad_lane()];
      const float line = cell_share(sample.y, cell_.y) * sample.weight;
      left[i] = line * cell_share(sample.x, cell_.x);
      right[i] = line * cell_share(sample.x, cell_.x + 1);
      z[i] = sample.z - cell_.z;
    }
#pragma unroll
    for (int plane = 0; plane < NarrowChunk::kPlanes; ++plane) {
      if (!ends.reach(plane, first, kStep)) continue;
      float shares[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) shares[i] = cell_share(z[i], plane);
      const auto two = [&](const float (&line)[4], int i) {
        return two_halves<kFactors>(line[i] * shares[i], line[i + 1] * shares[i + 1]);
      };
      const uint4 cells{two(left, 0), two(right, 0), two(left, 2), two(right, 2)};
      multiply_halves<kFactors>(sums[4 * plane], cells, near.x, far.x);
      multiply_halves<kFactors>(sums[(4 * plane) + 1], cells, near.y, far.y);
      multiply_halves<kFactors>(sums[(4 * plane) + 2], cells, near.z, far.z);
      multiply_halves<kFactors>(sums[(4 * plane) + 3], cells, near.w, far.w);
    }
  }

  Vec3<float> cell_;
  const char* row_zero_;  // where this lane's features of point number 0 would be
  int32_t row_bytes_;
  bool has_channels_;
};

}  // namespace nearfield::gpu
