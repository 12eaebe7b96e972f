#pragma once

#include "backends/cuda/conv/mma.cuh"
#include "backends/gpu/conv/filter_gradient.h"

namespace nearfield::gpu {

/// A thread's sums of the filter's gradient on the tensor cores. A part is [kSums, kThreads].
template <class Tile, bool kPrecise>
struct MmaGradientSums {
  float4 sums[Tile::kSums] = {};

  NF_HD static constexpr int sum_at(int element_square, int out_square, int out_pair, int element) {
    return (((((element_square * Tile::kOutSquares) + out_square) * 2) + out_pair) * 4) + element;
  }

  /// A sum has two output channels that follow each other, and two elements that are four apart.
  __device__ static GradientPlace place(int at, int member) {
    const int thread = at % Tile::kThreads;
    const int sum = at / Tile::kThreads;
    const int square =
        (thread / kWarpSize * Tile::kElementSquares) + (sum / (8 * Tile::kOutSquares));
    return {.element = (square * 32) + (thread % 4 * 8) + (sum % 4) + (member % 2 * 4),
            .out = (sum / 8 % Tile::kOutSquares * 32) + (thread % kWarpSize / 4 * 4) +
                   (sum / 4 % 2 * 2) + (member / 2)};
  }

  /// Calls `add(sum, gradients, cells)` for each product of one square of elements. A lane has four
  /// elements of the rows `quad_lane()` and that + 4, and `gradients(half, square)` gives four
  /// channels of either.
  template <class Gradients, class Add>
  __device__ static void multiply_eight_rows(float4 near, float4 far, Gradients gradients,
                                             Add add) {
    using Right = RightFragment<kPrecise>;
    const Right cells[4]{Right(near.x, far.x), Right(near.y, far.y), Right(near.z, far.z),
                         Right(near.w, far.w)};
#pragma unroll
    for (int o = 0; o < Tile::kOutSquares; ++o) {
      const float4 a = gradients(0, o);
      const float4 b = gradients(1, o);
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        using Left = LeftFragment<kPrecise>;
        const Left outs = pair == 0 ? Left(a.x, a.y, b.x, b.y) : Left(a.z, a.w, b.z, b.w);
#pragma unroll
        for (int i = 0; i < 4; ++i) add(sum_at(0, o, pair, i), outs, cells[i]);
      }
    }
  }

  __device__ static void put(typename Tile::Shared& shared, int row, int channel, float value) {
    reinterpret_cast<float*>(shared.gradients[row])[channel] = value;
  }

  __device__ void add(const typename Tile::Shared& shared, int warp) {
#pragma unroll 1
    for (int row = quad_lane(); row < Tile::kRows; row += 8) {
#pragma unroll
      for (int e = 0; e < Tile::kElementSquares; ++e) {
        const int quad = (((warp * Tile::kElementSquares) + e) * 8) + quad_id();
        multiply_eight_rows(
            shared.cells[row][quad], shared.cells[row + 4][quad],
            [&](int half, int o) {
              return shared.gradients[row + (4 * half)][(8 * o) + quad_id()];
            },
            [&](int at, const auto& outs, const auto& cells) {
              float4 product{};
              multiply_add(product, outs, cells);
              sums[sum_at(e, 0, 0, 0) + at] += product;
            });
      }
    }
  }

  __device__ void flush(float4* part, bool adds) {
    part += threadIdx.x;
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      if (adds) sums[i] += part[i * Tile::kThreads];
      part[i * Tile::kThreads] = sums[i];
      sums[i] = {};
    }
  }
};

}  // namespace nearfield::gpu
