#pragma once

#include <cstdint>

#include "backends/cuda/conv/mma.cuh"
#include "backends/gpu/conv/gather_cells.h"

namespace nearfield::gpu {

/// Sums features into cells on the tensor cores, eight pairs at a time.
template <int kChannels, bool kPrecise>
struct MmaCellSums {
  using Shape = Chunk<kChannels>;
  static constexpr int kLoaded = Shape::kLaneChannels;
  static constexpr int kPairsPerStep = 8;
  static constexpr int kSteps = TapBatch::kSize / kPairsPerStep;
  /// How many steps before their use features are asked for.
  static constexpr int kAhead = kChannels >= 16 ? 1 : kSteps - 1;

  CellLane lane;

  __device__ static int column() { return quad_id(); }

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
      const float* row = lane.row(number);
      if (number != 0 && lane.valid_channels > 0) {
        load_floats<kAligned>(features.values[i], row, lane.valid_channels);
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

  __device__ void add_step(const TapBatch& taps, int first, PlaneEnds ends,
                           const float (&features)[2][Shape::kLaneChannels],
                           float4 (&sums)[Shape::kTiles]) const {
    float left[2], right[2], z[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Sample<float> sample = taps.samples[first + (2 * quad_lane()) + i];
      const float line = cell_share(sample.y, lane.cell.y) * sample.weight;
      left[i] = line * cell_share(sample.x, lane.cell.x);
      right[i] = line * cell_share(sample.x, lane.cell.x + 1);
      z[i] = sample.z - lane.cell.z;
    }
    // A plane's share goes into whichever factor then has fewer values to split.
    if constexpr (kSkipsPlanes<kChannels>) {
      RightFragment<kPrecise> columns[Shape::kLaneChannels];
#pragma unroll
      for (int c = 0; c < Shape::kLaneChannels; ++c) {
        columns[c] = RightFragment<kPrecise>(features[0][c], features[1][c]);
      }
#pragma unroll
      for (int plane = 0; plane < Shape::kPlanes; ++plane) {
        if (!ends.reach(plane, first, kPairsPerStep)) continue;
        const float front = cell_share(z[0], plane);
        const float back = cell_share(z[1], plane);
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
                     RightFragment<kPrecise>(features[0][0] * cell_share(z[0], plane),
                                             features[1][0] * cell_share(z[1], plane)));
      }
    }
  }
};

}  // namespace nearfield::gpu
