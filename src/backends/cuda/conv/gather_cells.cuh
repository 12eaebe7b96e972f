#pragma once

// The first half of the fused convolution: a warp sums the features of one output's neighbours into
// filter cells. That is a matrix product too, of [cells x pairs] weights, which are made in
// registers, and [pairs x channels] features.

#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/cuda/conv/chunk.cuh"
#include "backends/cuda/conv/filter_product.cuh"
#include "backends/cuda/conv/tap_stream.cuh"

namespace nearfield::gpu {

/// Sums a chunk's cells for one batch of pairs after another.
template <int kChannels, bool kPrecise>
class CellGatherer {
  using Shape = Chunk<kChannels>;
  static constexpr int kPairsPerStep = 8;
  static constexpr int kSteps = TapBatch::kSize / kPairsPerStep;
  /// How many steps before their use features are asked for.
  static constexpr int kAhead = kChannels >= 16 ? 1 : kSteps - 1;
  /// With few channels, ordering the taps costs more than leaving out planes saves.
  static constexpr bool kSkipsPlanes = kChannels >= 16;

 public:
  __device__ CellGatherer(const Shape& chunk, const float* features, int channels, bool aligned)
      : cell_{static_cast<float>(chunk.x(quad_id())), static_cast<float>(chunk.y(quad_id())),
              static_cast<float>(chunk.z(quad_id(), 0))},
        row_zero_(reinterpret_cast<const char*>(features + chunk.channel(quad_id()) - channels)),
        row_bytes_(channels * sizeof(float)),
        valid_channels_(channels - chunk.channel(quad_id())),
        aligned_(aligned) {}

  /// Puts the taps into `batch` in the order that `gather` needs.
  __device__ PlaneEnds stage(const ArrivingTaps& taps, TapBatch& batch) const {
    PlaneEnds ends{.all = taps.count()};
    __syncwarp();
    if constexpr (kSkipsPlanes) {
      ends = taps.store_by_plane(batch, cell_.z);
    } else {
      taps.store(batch);
    }
    __syncwarp();
    return ends;
  }

  /// A bit for each plane in which `gather` may leave something other than zeros.
  __device__ static unsigned planes(PlaneEnds ends) {
    return kSkipsPlanes ? ends.planes() : 0b1111U;
  }

  /// Writes the chunk's `kSize` sums over the staged taps to `cells`, or adds them there.
  __device__ void gather(const TapBatch& taps, PlaneEnds ends, bool add, float4* cells) const {
    float4 sums[Shape::kTiles] = {};
    if (Shape::kLaneChannels == 1 || aligned_) {
      add_batch<true>(taps, ends, sums);
    } else {
      add_batch<false>(taps, ends, sums);
    }
    cells += lane_id();
    if (add) {
#pragma unroll
      for (int tile = 0; tile < Shape::kTiles; ++tile) sums[tile] += cells[tile * kWarpSize];
    }
#pragma unroll
    for (int tile = 0; tile < Shape::kTiles; ++tile) cells[tile * kWarpSize] = sums[tile];
  }

 private:
  /// Of this lane's two pairs in a step.
  struct Features {
    alignas(16) float values[2][Shape::kLaneChannels] = {};
  };

  template <bool kAligned>
  __device__ Features load(const TapBatch& taps, int step) const {
    Features features;
    const auto [first, second] =
        reinterpret_cast<const uint2*>(taps.numbers)[(step * kPairsPerStep / 2) + quad_lane()];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t number = i == 0 ? first : second;
      const auto* row = reinterpret_cast<const float*>(row_zero_ + (uint64_t{number} * row_bytes_));
      if (number != 0 && valid_channels_ > 0) {
        load_floats<kAligned>(features.values[i], row, valid_channels_);
      }
    }
    return features;
  }

  template <bool kAligned>
  __device__ void add_batch(const TapBatch& taps, PlaneEnds ends,
                            float4 (&sums)[Shape::kTiles]) const {
    Features features[kSteps];
#pragma unroll
    for (int step = 0; step < kAhead; ++step) features[step] = load<kAligned>(taps, step);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step * kPairsPerStep >= ends.all) break;
      if (step + kAhead < kSteps) features[step + kAhead] = load<kAligned>(taps, step + kAhead);
      add_step(taps, step * kPairsPerStep, ends, features[step].values, sums);
    }
  }

  /// `hat` in two instructions.
  __device__ static float share(float position, float cell) {
    return __saturatef(1 - std::fabs(position - cell));
  }

  __device__ void add_step(const TapBatch& taps, int first, PlaneEnds ends,
                           const float (&features)[2][Shape::kLaneChannels],
                           float4 (&sums)[Shape::kTiles]) const {
    float left[2], right[2], z[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Sample<float> sample = taps.samples[first + (2 * quad_lane()) + i];
      const float line = share(sample.y, cell_.y) * sample.weight;
      left[i] = line * share(sample.x, cell_.x);
      right[i] = line * share(sample.x, cell_.x + 1);
      z[i] = sample.z - cell_.z;
    }
    // A plane's share goes into whichever factor then has fewer values to split.
    if constexpr (kSkipsPlanes) {
      RightFragment<kPrecise> columns[Shape::kLaneChannels];
#pragma unroll
      for (int c = 0; c < Shape::kLaneChannels; ++c) {
        columns[c] = RightFragment<kPrecise>(features[0][c], features[1][c]);
      }
#pragma unroll
      for (int plane = 0; plane < Shape::kPlanes; ++plane) {
        if (!ends.reach(plane, first, kPairsPerStep)) continue;
        const float front = share(z[0], plane);
        const float back = share(z[1], plane);
        const LeftFragment<kPrecise> cells(left[0] * front, right[0] * front, left[1] * back,
                                           right[1] * back);
#pragma unroll
        for (int c = 0; c < Shape::kLaneChannels; ++c) {
          multiply_add(sums[(plane * Shape::kLaneChannels) + c], cells, columns[c]);
        }
      }
    } else {
      const LeftFragment<kPrecise> cells(left[0], right[0], left[1], right[1]);
#pragma unroll
      for (int tile = 0; tile < Shape::kTiles; ++tile) {
        const int plane = tile * Shape::kPlanes / Shape::kTiles;
        multiply_add(sums[tile], cells,
                     RightFragment<kPrecise>(features[0][0] * share(z[0], plane),
                                             features[1][0] * share(z[1], plane)));
      }
    }
  }

  Vec3<float> cell_;      // this lane's first
  const char* row_zero_;  // where this lane's features of point number 0 would be
  uint32_t row_bytes_;
  int valid_channels_;  // from this lane's first on
  bool aligned_;
};

}  // namespace nearfield::gpu
