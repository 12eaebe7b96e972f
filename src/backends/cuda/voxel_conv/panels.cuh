#pragma once

// The filter's gradient with `mma`, for 32 by 32 channels and 16 pairs at a time.
//
// The depth of this product runs over pairs, and its rows and columns may be the channels in any
// order. So a lane loads four consecutive channels of four pairs, and nothing is transposed.

#include "backends/cuda/async_copy.cuh"
#include "backends/cuda/voxel_conv/products.cuh"
#include "backends/gpu/voxel_conv/filter_gradient.h"

namespace nearfield::gpu {

/// One of the two words that a channel has in the depth of a product.
template <Factors kFactors>
__device__ uint32_t word_of(const Panel<kFactors>& panel, int channel, int product, int half) {
  constexpr int kBytes = bytes_of(kFactors);
  const auto words = bits_as<std::array<std::array<uint32_t, kBytes>, 4>>(panel);
  if constexpr (kBytes == 4) {
    return words[(2 * product) + half][channel];
  } else {
    return __byte_perm(words[2 * half][channel / 2], words[(2 * half) + 1][channel / 2],
                       channel % 2 == 0 ? 0x5410 : 0x7632);
  }
}

template <Factors kFactors>
struct PanelSums {
  float4 sums[2][4]{};

  __device__ void add(const Panel<kFactors>& features, const Panel<kFactors>& gradients) {
    constexpr int kProducts = bytes_of(kFactors) / 2;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        Factor<kFactors, 4> left[kProducts];
        Factor<kFactors, 2> right[kProducts];
#pragma unroll
        for (int p = 0; p < kProducts; ++p) {
          left[p] = Factor<kFactors, 4>(
              word_of(features, 2 * i, p, 0), word_of(features, (2 * i) + 1, p, 0),
              word_of(features, 2 * i, p, 1), word_of(features, (2 * i) + 1, p, 1));
          right[p] = Factor<kFactors, 2>(word_of(gradients, j, p, 0), word_of(gradients, j, p, 1));
        }
        add_products(sums[i][j], left, right);
      }
    }
  }

  __device__ void store(float* corner, int row_length, bool adds) const {
    const auto put = [adds](float4& to, float4 values) {
      if (adds) values += to;
      to = values;
    };
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float4* four = sums[i];
      float* row = corner + (((4 * quad_id()) + (2 * i)) * row_length) + (8 * quad_lane());
      auto* upper = reinterpret_cast<float4*>(row);
      auto* lower = reinterpret_cast<float4*>(row + row_length);
      put(upper[0], {four[0].x, four[1].x, four[2].x, four[3].x});
      put(upper[1], {four[0].y, four[1].y, four[2].y, four[3].y});
      put(lower[0], {four[0].z, four[1].z, four[2].z, four[3].z});
      put(lower[1], {four[0].w, four[1].w, four[2].w, four[3].w});
    }
  }
};

template <Factors kFactors, int kPitch>
struct StagedPanelSums {
  PanelSums<kFactors> sums[2];

  __device__ static Panel<kFactors> read(const char* first) {
    using Vector = typename Panel<kFactors>::Vector;
    Panel<kFactors> panel;
    first += (quad_lane() * kPitch) + (quad_id() * sizeof(Vector));
#pragma unroll
    for (int i = 0; i < 4; ++i)
      panel.pairs[i] = *reinterpret_cast<const Vector*>(first + (4 * i * kPitch));
    return panel;
  }

  __device__ void add(const char* features, const char* gradients) {
    const Panel<kFactors> left = read(features);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      sums[i].add(left, read(gradients + (i * kPanel * bytes_of(kFactors))));
  }

  __device__ void store(float* corner, int row_length, bool adds) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) sums[i].store(corner + (i * kPanel), row_length, adds);
  }
};

/// Asynchronous from sm_80 on.
struct AsyncCopies {
  __device__ static void start(int /*number*/, char* to, const char* from, bool exists) {
#if __CUDA_ARCH__ >= 800
    copy_or_zero(to, from, exists);
#else
    *reinterpret_cast<uint4*>(to) = exists ? __ldg(reinterpret_cast<const uint4*>(from)) : uint4{};
#endif
  }

  template <int kPending>
  __device__ static void finish() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;\ncp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
  }
};

}  // namespace nearfield::gpu
