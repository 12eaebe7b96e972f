#pragma once

// A warp's matrix product in plain float32 arithmetic. Each lane keeps a tile of the sums in its
// registers, and uses each value that it loads for a whole row or column of that.

#include <array>

#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// Four values that follow each other, as float32.
template <class T>
NF_DEVICE std::array<float, 4> four_floats(const T* from) {
  const auto [x, y, z, w] = *reinterpret_cast<const Vector4<T>*>(from);
  return {static_cast<float>(x), static_cast<float>(y), static_cast<float>(z),
          static_cast<float>(w)};
}

/// [kRows, kColumns] sums. Factors and results are row-major, with their pitches in elements, but
/// with `kTransposed` the left factor is [depth, kRows].
template <class T, int kRows, int kColumns, bool kTransposed = false>
class PlainSums {
 public:
  NF_DEVICE PlainSums() { clear(); }

  NF_DEVICE void clear() {
#pragma unroll
    for (int i = 0; i < kLaneRows * kLaneQuads; ++i) sums_[i / kLaneQuads][i % kLaneQuads] = {};
  }

  template <int kDepth, bool kRounds = false>
  NF_DEVICE void add(const T* left, int left_pitch, const T* right, int right_pitch) {
    right += 4 * quad_id();
#pragma unroll 1
    for (int depth = 0; depth < kDepth; depth += 4) {
      std::array<float, 4> rights[4][kLaneQuads];
#pragma unroll
      for (int i = 0; i < 4 * kLaneQuads; ++i) {
        rights[i % 4][i / 4] =
            four_floats(right + ((depth + (i % 4)) * right_pitch) + (i / 4 * 32));
      }
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        const auto lefts =
            four_floats(kTransposed ? left + ((depth + (i % 4)) * left_pitch) + row_of(i / 4 * 4)
                                    : left + (row_of(i) * left_pitch) + depth);
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          add_row(kTransposed ? (i / 4 * 4) + j : i, lefts[j], rights[kTransposed ? i % 4 : j]);
        }
      }
    }
  }

  /// Writes `kCount` rows from `first` on, both multiples of 16, or adds them to what is there.
  template <sycl::access::address_space, int kCount = kRows>
  NF_DEVICE void store(float* to, int pitch, bool adds = false, int first = 0) {
#pragma unroll
    for (int i = 0; i < kCount / 4; ++i) {
#pragma unroll
      for (int quad = 0; quad < kLaneQuads; ++quad) {
        auto& stored = reinterpret_cast<float4*>(to + (row_of(i) * pitch))[(8 * quad) + quad_id()];
        float4 values = sums_[(first / 4) + i][quad];
        if (adds) values += stored;
        stored = values;
      }
    }
  }

 private:
  static constexpr int kLaneRows = kRows / 4;
  static constexpr int kLaneQuads = kColumns / 32;

  NF_DEVICE static int row_of(int i) {
    return kTransposed ? (i / 4 * 16) + (4 * quad_lane()) + (i % 4) : (4 * i) + quad_lane();
  }

  NF_DEVICE void add_row(int row, float left, const std::array<float, 4> (&rights)[kLaneQuads]) {
#pragma unroll
    for (int quad = 0; quad < kLaneQuads; ++quad) {
      const auto [x, y, z, w] = rights[quad];
      float4& sum = sums_[row][quad];
      sum = {sycl::fma(left, x, sum.x), sycl::fma(left, y, sum.y), sycl::fma(left, z, sum.z),
             sycl::fma(left, w, sum.w)};
    }
  }

  float4 sums_[kLaneRows][kLaneQuads];
};

}  // namespace nearfield::gpu
