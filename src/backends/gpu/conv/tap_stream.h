#pragma once

#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The pairs of a convolution with their geometry worked out. All zeros is a skipped pair.
struct Taps {
  const Sample<float>* samples;  ///< The weights hold all importances.
  const uint32_t* numbers;       ///< The points, counted from 1.
};

/// Some taps of one output in shared memory, filled up with skipped ones.
struct TapBatch {
  static constexpr int kSize = 64;

  Sample<float> samples[kSize];
  uint32_t numbers[kSize];
};

/// How a batch's taps lie among four planes of cells. Those between planes 0 and 1 come first, then
/// those between 1 and 2, then the rest.
struct PlaneEnds {
  int low = 0, middle = 0, all = 0;

  /// A bit for each plane that some tap may have a share in.
  [[nodiscard]] NF_DEVICE unsigned planes() const {
    return (low > 0 ? 0b0011U : 0) | (middle > low ? 0b0110U : 0) | (all > middle ? 0b1100U : 0);
  }

  /// Whether one of the taps [first, first + count) may have a share in the plane.
  [[nodiscard]] NF_DEVICE bool reach(int plane, int first, int count) const {
    const int begin = plane < 2 ? 0 : plane == 2 ? low : middle;
    const int end = plane == 0 ? low : plane == 1 ? middle : all;
    return first < end && first + count > begin;
  }
};

/// A batch on its way from device memory, two taps to a lane. A warp asks for the next one before
/// it works on the current one.
class ArrivingTaps {
 public:
  /// Starts to load the first batch of `pairs`.
  NF_DEVICE ArrivingTaps(const Taps& taps, Range pairs)
      : count_(static_cast<int>(smaller<int64_t>(pairs.size(), TapBatch::kSize))) {
    const auto* samples = reinterpret_cast<const float4*>(taps.samples) + pairs.begin + lane_id();
    const uint32_t* numbers = taps.numbers + pairs.begin + lane_id();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if ((i * kWarpSize) + lane_id() >= count_) continue;
      samples_[i] = load_uncached(samples + (i * kWarpSize));
      numbers_[i] = load_uncached(numbers + (i * kWarpSize));
    }
  }

  [[nodiscard]] NF_DEVICE int count() const { return count_; }

  /// Whether this lane has one that is not skipped.
  [[nodiscard]] NF_DEVICE bool has_tap() const { return (numbers_[0] | numbers_[1]) != 0; }

  /// Stores the taps as they come.
  NF_DEVICE void store(TapBatch& batch) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) put(batch, (i * kWarpSize) + lane_id(), samples_[i], numbers_[i]);
  }

  /// Stores the taps that reach the planes from `first_plane` on, in the order of PlaneEnds. A tap
  /// has a share in two of the four, so that most steps of the product can leave out the others.
  NF_DEVICE PlaneEnds store_by_plane(TapBatch& batch, float first_plane) const {
    constexpr int kUnused = 3;
    // A byte for the size of each group.
    uint32_t totals = 0;
    int ranks[2], groups[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float z = samples_[i].z - first_plane;
      const bool used = numbers_[i] != 0 && z > -1 && z < 4;
      groups[i] = !used ? kUnused : z <= 1 ? 0 : z <= 2 ? 1 : 2;
      const unsigned odd = ballot((groups[i] & 1) != 0);
      const unsigned high = ballot((groups[i] & 2) != 0);
      const unsigned same =
          ((groups[i] & 1) != 0 ? odd : ~odd) & ((groups[i] & 2) != 0 ? high : ~high);
      ranks[i] = byte_of(totals, groups[i]) + count_ones(same & lower_lanes());
      totals += warp_sum(1U << (8 * groups[i]));
    }
    const uint32_t starts = totals * 0x01010100U;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      put(batch, byte_of(starts, groups[i]) + ranks[i], samples_[i],
          groups[i] != kUnused ? numbers_[i] : 0);
    }
    return {byte_of(starts, 1), byte_of(starts, 2), byte_of(starts, 3)};
  }

 private:
  NF_DEVICE static void put(TapBatch& batch, int at, const float4& sample, uint32_t number) {
    reinterpret_cast<float4*>(batch.samples)[at] = sample;
    batch.numbers[at] = number;
  }

  int count_;
  float4 samples_[2] = {};
  uint32_t numbers_[2] = {};
};

}  // namespace nearfield::gpu
