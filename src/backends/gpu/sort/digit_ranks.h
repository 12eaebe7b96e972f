#pragma once

// The step of a stable radix sort in which a block ranks its keys by one digit.

#include <cstdint>

#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kDigitBits = 8;
inline constexpr int kDigits = 1 << kDigitBits;

/// The lanes that are `valid` and have this lane's digit.
NF_DEVICE inline unsigned lanes_with(uint32_t digit, bool valid) {
  unsigned lanes = ballot(valid);
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const bool set = ((digit >> bit) & 1U) != 0;
    lanes &= ballot(set) ^ (set ? 0 : ~0U);
  }
  return lanes;
}

/// How often each warp has each digit, in shared memory.
template <int kWarps>
struct alignas(16) DigitCounts {
  uint16_t counts[kWarps][kDigits];

  /// A warp's keys are `items` rows of a key for each lane. A rank is the number of its earlier
  /// keys with the same digit.
  template <int kItems, class DigitOf, class Valid>
  NF_DEVICE void rank(int items, DigitOf digit_of, Valid valid, uint32_t (&ranks)[kItems]) {
    uint16_t (&own)[kDigits] = counts[warp_id()];
#pragma unroll
    for (int i = 0; i < kDigits; i += kWarpSize) own[i + lane_id()] = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i >= items) break;
      const unsigned lanes = lanes_with(digit_of(i), valid(i));
      sync_warp();
      ranks[i] = own[digit_of(i)] + count_ones(lanes & lower_lanes());
      sync_warp();
      if (lanes >> lane_id() == 1) own[digit_of(i)] = ranks[i] + 1;
    }
  }

  /// Replaces each warp's count with the sum over the warps before it, and returns that over all.
  NF_DEVICE uint32_t add_up(unsigned digit) {
    uint32_t sum = 0;
#pragma unroll
    for (auto& warp_counts : counts) {
      const uint32_t own = warp_counts[digit];
      warp_counts[digit] = sum;
      sum += own;
    }
    return sum;
  }
};

}  // namespace nearfield::gpu
