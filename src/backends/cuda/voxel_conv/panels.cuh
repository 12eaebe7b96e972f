#pragma once

// The filter's gradient with `mma`, for 32 by 32 channels and 16 pairs at a time.
//
// The depth of this product runs over pairs, and its rows and columns may be the channels in any
// order. So a lane loads four consecutive channels of four pairs, and nothing is transposed.

#include <type_traits>

#include "backends/cuda/voxel_conv/products.cuh"

namespace nearfield::gpu {

inline constexpr int kPanel = 32;       // channels: four for each quad
inline constexpr int kPanelPairs = 16;  // pair 4 i + quad_lane() is a lane's i-th

/// A lane's share of the features or gradients.
template <Factors kFactors>
struct Panel {
  static constexpr int kBytes = bytes_of(kFactors);
  static constexpr int kProducts = kBytes / 2;
  using Vector = std::conditional_t<kBytes == 2, uint2, uint4>;

  uint32_t words[4][kBytes];

  __device__ void set(int pair, Vector channels) {
    memcpy(words[pair], &channels, sizeof channels);
  }

  /// One of the two words that a channel has in the depth of a product.
  __device__ uint32_t word(int channel, int product, int half) const {
    if constexpr (kBytes == 4) {
      return words[(2 * product) + half][channel];
    } else {
      return __byte_perm(words[2 * half][channel / 2], words[(2 * half) + 1][channel / 2],
                         channel % 2 == 0 ? 0x5410 : 0x7632);
    }
  }
};

struct PanelSums {
  float4 sums[2][4]{};

  template <Factors kFactors>
  __device__ void add(const Panel<kFactors>& features, const Panel<kFactors>& gradients) {
    constexpr int kProducts = Panel<kFactors>::kProducts;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        Factor<kFactors, 4> left[kProducts];
        Factor<kFactors, 2> right[kProducts];
#pragma unroll
        for (int p = 0; p < kProducts; ++p) {
          left[p] =
              Factor<kFactors, 4>(features.word(2 * i, p, 0), features.word((2 * i) + 1, p, 0),
                                  features.word(2 * i, p, 1), features.word((2 * i) + 1, p, 1));
          right[p] = Factor<kFactors, 2>(gradients.word(j, p, 0), gradients.word(j, p, 1));
        }
        add_products(sums[i][j], left, right);
      }
    }
  }

  __device__ void store(float* corner, int row_length) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float4* four = sums[i];
      float* row = corner + (((4 * quad_id()) + (2 * i)) * row_length) + (8 * quad_lane());
      auto* upper = reinterpret_cast<float4*>(row);
      auto* lower = reinterpret_cast<float4*>(row + row_length);
      upper[0] = {four[0].x, four[1].x, four[2].x, four[3].x};
      upper[1] = {four[0].y, four[1].y, four[2].y, four[3].y};
      lower[0] = {four[0].z, four[1].z, four[2].z, four[3].z};
      lower[1] = {four[0].w, four[1].w, four[2].w, four[3].w};
    }
  }
};

}  // namespace nearfield::gpu
