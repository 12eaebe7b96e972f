#pragma once

// Kernels in which a few lanes share the pairs of each output.

#include <cstdint>
#include <type_traits>

#include "algorithms/conv/problem.h"
#include "backends/gpu/conv/filter_product.h"

namespace nearfield::gpu {

inline constexpr int kRowThreads = 256;
inline constexpr int kTapLanes = 16;
inline constexpr int kSumLanes = 8;
inline constexpr int kTapsAtOnce = 3;

inline LaunchShape row_lanes_shape(int64_t num_rows, int lanes) {
  return {blocks_for(num_rows, kRowThreads / lanes), kRowThreads};
}

/// This thread's output, or -1. `order` may be null.
template <int kRowLanes>
NF_DEVICE int32_t own_output(const BlockPlace& block, const int32_t* order, int32_t num_rows) {
  const int64_t slot = ((int64_t{block.x} * kRowThreads) + thread_id()) / kRowLanes;
  if (slot >= num_rows) return -1;
  return order != nullptr ? order[slot] : static_cast<int32_t>(slot);
}

/// The mappings discard what comes of arguments that are small enough to be flushed.
struct QuickSteps {
  NF_DEVICE static float root(float value) { return quick_root(value); }
  NF_DEVICE static float quotient(float a, float b) { return quick_quotient(a, b); }
  NF_DEVICE static float multiply_add(float a, float b, float c) { return std::fma(a, b, c); }
};

/// Calls `visit(pair, tap)` for this lane's share of `pairs`, with all importances in the weight.
/// A point's address comes from a load too, so several pairs are loaded together.
template <int kRowLanes, bool kNearest, class P, class Visit>
NF_DEVICE void for_own_taps(const ConvGeometry<float, P>& geometry, const OutputRow<P>& row,
                            Range pairs, Visit visit) {
  using Steps = std::conditional_t<kNearest, ExactSteps, QuickSteps>;
  Sampler<float> sampler = geometry.sampler();
  sampler.nearest = kNearest;
  for (int64_t first = pairs.begin + (thread_id() % kRowLanes); first < pairs.end;
       first += kTapsAtOnce * kRowLanes) {
    int32_t points[kTapsAtOnce];
    float importances[kTapsAtOnce];
    Vec3<float> offsets[kTapsAtOnce];
#pragma unroll
    for (int i = 0; i < kTapsAtOnce; ++i) {
      const int64_t pair = smaller(first + (i * kRowLanes), pairs.end - 1);
      points[i] = geometry.point_of(row, pair);
      importances[i] = geometry.pair_importance(pair);
    }
    const auto load_offsets = [&](const ConvGeometry<float, P>& from) {
#pragma unroll
      for (int i = 0; i < kTapsAtOnce; ++i) {
        const int64_t pair = smaller(first + (i * kRowLanes), pairs.end - 1);
        offsets[i] = from.scaled_offset(row, pair, larger(points[i], 0));
      }
    };
    if (geometry.sparse() || (geometry.transposed && geometry.extent_row_stride != 0)) {
      load_offsets(geometry);
    } else {
      // The same, but with no branch left between the loads.
      ConvGeometry<float, P> usual = geometry;
      usual.kernel_index = {};
      usual.transposed = false;
      load_offsets(usual);
    }
#pragma unroll
    for (int i = 0; i < kTapsAtOnce; ++i) {
      if (first + (i * kRowLanes) >= pairs.end) break;
      Tap<float> tap = Tap<float>::of<Steps>(sampler, points[i], offsets[i], importances[i]);
      if (tap.point >= 0) tap.sample.weight = geometry.feature_weight(row, tap);
      visit(first + (i * kRowLanes), tap);
    }
  }
}

/// Works out each pair's geometry once, for the fused kernel to read for every chunk.
template <class P, bool kNearest>
NF_DEVICE void taps_kernel(Block<kRowThreads> block, const ConvGeometry<float, P>& geometry,
                           Sample<float>* samples, uint32_t* numbers) {
  const int32_t output = own_output<kTapLanes>(block, nullptr, geometry.num_rows);
  if (output < 0) return;
  const OutputRow<P> row = geometry.output(output);
  for_own_taps<kTapLanes, kNearest>(geometry, row, row.pairs,
                                    [&](int64_t pair, const Tap<float>& tap) {
                                      samples[pair] = tap.sample;
                                      numbers[pair] = tap.point + 1;
                                    });
}

/// The second half of a convolution to at most four channels: interpolates `responses`, which hold
/// each point's features times each cell's matrix, `pitch` cells to a point. The eight lanes of an
/// output work out some taps, and then each takes one corner of all of them, since the corners of a
/// tap share lines of the cache.
template <class P, bool kNearest>
NF_DEVICE void sum_responses_kernel(Block<kRowThreads, 4> block,
                                    const ConvGeometry<float, P>& geometry,
                                    const ConvOperands<float>& operands, const int32_t* order,
                                    const float4* responses, int pitch) {
  constexpr int kTaps = kTapsAtOnce * kSumLanes;
  constexpr int kRoundsPerSum = 4;
  struct Corners {
    alignas(16) float shares[kTaps + 1][8];  // one more against bank conflicts
    alignas(16) const float4* firsts[kTaps];
  };
  NF_SHARED(all_corners, Corners[kRowThreads / kSumLanes]);
  Corners& corners = all_corners[thread_id() / kSumLanes];
  const auto lane = static_cast<int>(thread_id() % kSumLanes);
  const int32_t output = own_output<kSumLanes>(block, order, geometry.num_rows);
  const OutputRow<P> row = output >= 0 ? geometry.output(output) : OutputRow<P>{};
  int own_cell = 0;
  int corner = 0;
  for_each_corner(Sample<float>{}, geometry.size,
                  [&](int cell, float) { own_cell = corner++ == lane ? cell : own_cell; });
  float4 total{};
  float4 sum{};
  int round = 0;
  for (int64_t first = row.pairs.begin; warp_any(first < row.pairs.end); first += kTaps) {
#pragma unroll
    for (int i = lane; i < kTaps; i += kSumLanes) corners.firsts[i] = nullptr;
    const Range pairs{first, smaller(first + kTaps, row.pairs.end)};
    for_own_taps<kSumLanes, kNearest>(
        geometry, row, pairs, [&](int64_t pair, const Tap<float>& tap) {
          if (tap.point < 0) return;
          const auto at = static_cast<int>(pair - first);
          float shares[8];
          int count = 0;
          for_each_corner(tap.sample, geometry.size, [&](int cell, float share) {
            if (count == 0) corners.firsts[at] = responses + (int64_t{tap.point} * pitch) + cell;
            shares[count++] = tap.sample.weight * share;
          });
          auto* to = reinterpret_cast<float4*>(corners.shares[at]);
          to[0] = {shares[0], shares[1], shares[2], shares[3]};
          to[1] = {shares[4], shares[5], shares[6], shares[7]};
        });
    sync_warp();
#pragma unroll 1
    for (int at = 0; at < kTaps && first + at < row.pairs.end; at += kSumLanes) {
      float4 values[kSumLanes];
      float shares[kSumLanes];
#pragma unroll
      for (int i = 0; i < kSumLanes; ++i) {
        const float4* cells = corners.firsts[at + i];
        values[i] = cells != nullptr ? load_constant(cells + own_cell) : float4{};
        shares[i] = cells != nullptr ? corners.shares[at + i][lane] : 0;
      }
#pragma unroll
      for (int i = 0; i < kSumLanes; ++i) {
        const float w = shares[i];
        const float4 r = values[i];
        sum = {std::fma(w, r.x, sum.x), std::fma(w, r.y, sum.y), std::fma(w, r.z, sum.z),
               std::fma(w, r.w, sum.w)};
      }
    }
    sync_warp();
    if (++round % kRoundsPerSum != 0) continue;
    total += sum;
    sum = {};
  }
  total += sum;
  const auto across = [](float own) {
    return warp_reduce<kSumLanes>(own, [](float a, float b) { return a + b; });
  };
  total = {across(total.x), across(total.y), across(total.z), across(total.w)};
  if (output >= 0 && lane == 0) store_four(operands, output, 0, total);
}

}  // namespace nearfield::gpu
