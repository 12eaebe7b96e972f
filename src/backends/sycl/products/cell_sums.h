#pragma once

#include "backends/gpu/conv/gather_cells.h"

namespace nearfield::gpu {

/// Sums features into cells pair by pair. A lane has two cells in each plane, and two columns.
template <int kChannels>
struct PlainCellSums {
  using Shape = Chunk<kChannels>;
  static constexpr int kOwned = 2 * Shape::kLaneChannels;
  static constexpr int kLoaded = kOwned < 4 ? kOwned : 4;

  CellLane lane;

  NF_DEVICE static int column() { return 2 * quad_lane(); }

  template <bool kAligned>
  NF_DEVICE void add_batch(const TapBatch& taps, PlaneEnds ends,
                           float4 (&sums)[Shape::kTiles]) const {
    if constexpr (kSkipsPlanes<kChannels>) {
      add_taps<kAligned, 0, 2>(taps, 0, ends.low, sums);
      add_taps<kAligned, 1, 2>(taps, ends.low, ends.middle, sums);
      add_taps<kAligned, 2, 2>(taps, ends.middle, ends.all, sums);
    } else {
      add_taps<kAligned, 0, Shape::kTiles>(taps, 0, ends.all, sums);
    }
  }

  struct Features {
    alignas(16) float values[kOwned / kLoaded][kLoaded] = {};

    NF_DEVICE float operator[](int at) const { return values[at / kLoaded][at % kLoaded]; }
  };

  template <bool kAligned>
  NF_DEVICE Features load(uint32_t number) const {
    Features features;
#pragma unroll
    for (int first = 0; first < kOwned; first += kLoaded) {
      const int valid = lane.valid_channels - first;
      if (number != 0 && valid > 0)
        load_floats<kAligned>(features.values[first / kLoaded], lane.row(number) + first, valid);
    }
    return features;
  }

  /// For `kCount` of the lane's planes from `kFirst` on. A few taps are loaded at once, and those
  /// past the end count as skipped.
  template <bool kAligned, int kFirst, int kCount>
  NF_DEVICE void add_taps(const TapBatch& taps, int begin, int end,
                          float4 (&sums)[Shape::kTiles]) const {
    constexpr int kAtOnce = kChannels <= 8 ? 8 : 4;
    constexpr int kPlaneStep = kChannels == 4 ? 2 : 1;
#pragma unroll 1
    for (; begin < end; begin += kAtOnce) {
      Features features[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        features[i] = load<kAligned>(begin + i < end ? taps.numbers[begin + i] : 0);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (begin + i >= end) break;
        const auto [x, y, z, weight] = reinterpret_cast<const float4*>(taps.samples)[begin + i];
        const float line = cell_share(y, lane.cell.y) * weight;
        const float left = line * cell_share(x, lane.cell.x);
        const float right = line * cell_share(x, lane.cell.x + 1);
#pragma unroll
        for (int plane = kFirst; plane < kFirst + kCount; ++plane) {
          const float share = cell_share(z - lane.cell.z, plane * kPlaneStep);
          add_tap(left * share, right * share, features[i], sums + (plane * Shape::kLaneChannels));
        }
      }
    }
  }

  NF_DEVICE static void add_tap(float left, float right, const Features& features, float4* sums) {
#pragma unroll
    for (int c = 0; c < Shape::kLaneChannels; ++c) {
      const float first = features[c];
      const float second = features[Shape::kLaneChannels + c];
      sums[c] = {sycl::fma(left, first, sums[c].x), sycl::fma(left, second, sums[c].y),
                 sycl::fma(right, first, sums[c].z), sycl::fma(right, second, sums[c].w)};
    }
  }
};

}  // namespace nearfield::gpu
