#pragma once

// Float32 matrix products on the tensor cores of sm_80 and later.
//
// A factor x is split into its TF32 part and the rest. Then a * b = a_high * b_high +
// (a_rest * b + a_high * b_rest). The bracket is 2^-10 of the whole, so bfloat16 is precise enough
// for it, and both of its terms fit one instruction of twice the depth. That makes two instructions
// where three TF32 products are usual, with float32's range and about 21 bits.
//
// Tensor cores truncate their sums, which adds up to a bias. So no caller lets one sum grow for
// more than a few dozen instructions before it moves it to an ordinary addition.

#include <cuda_bf16.h>

#include <cstdint>

#include "backends/gpu/tf32.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// One lane's share of a 16 x 8 left factor (4 values) or of an 8 x 8 right one (2 values). Without
/// `kPrecise`, the values are rounded to TF32. A lane holds row or column `quad_id()` at the depths
/// `quad_lane()` and that + 4.
template <int kCount, bool kPrecise>
struct Fragment {
  uint32_t high[kCount];
  uint32_t correction[kCount];

  Fragment() = default;

  template <class... Values>
  __device__ explicit Fragment(Values... given) {
    const float values[kCount]{given...};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t bits = __float_as_uint(values[i]);
      high[i] = kPrecise ? bits & kTf32Bits : rounded_to_tf32(bits);
      const float rest = values[i] - __uint_as_float(high[i]);
      correction[i] = bits_as<uint32_t>(static_cast<__nv_bfloat162_raw>(
          kCount == 4 ? __floats2bfloat162_rn(rest, __uint_as_float(high[i]))
                      : __floats2bfloat162_rn(values[i], rest)));
    }
  }
};

template <bool kPrecise>
using LeftFragment = Fragment<4, kPrecise>;
template <bool kPrecise>
using RightFragment = Fragment<2, kPrecise>;

#define NF_MMA(shape_and_types, sums, a, b)                                                        \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// sums += a * b. A lane's sums are (row, column), (row, column + 1), and the same of row + 8, for
/// row `quad_id()` and column 2 * `quad_lane()`.
template <bool kPrecise>
__device__ void multiply_add(float4& sums, const LeftFragment<kPrecise>& a,
                             const RightFragment<kPrecise>& b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kPrecise)
    NF_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", sums, a.correction, b.correction);
  NF_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", sums, a.high, b.high);
#else
  __trap();
#endif
}

#undef NF_MMA

}  // namespace nearfield::gpu
