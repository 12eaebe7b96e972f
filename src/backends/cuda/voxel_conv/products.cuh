#pragma once

// A warp's product of a 16-row and an 8-column factor that are 32 bytes deep. In 32-bit words, the
// fragments of all types are laid out alike.

#include <cstdint>

#include "backends/cuda/conv/mma.cuh"
#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

template <Factors kFactors, int kWords>
struct Factor {
  uint32_t words[kWords];

  Factor() = default;

  template <class... Words>
  __device__ explicit Factor(Words... given) : words{given...} {}
};

template <int kWords>
struct Factor<Factors::float32, kWords> : Fragment<kWords, true> {
  Factor() = default;

  template <class... Words>
  __device__ explicit Factor(Words... given) : Fragment<kWords, true>(__uint_as_float(given)...) {}
};

#define NF_MMA(shape_and_types)                                                                    \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                     \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]),       \
        "r"(b.words[1]))

template <Factors kFactors>
__device__ void add_product(float4& sums, const Factor<kFactors, 4>& a,
                            const Factor<kFactors, 2>& b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kFactors == Factors::float16) {
    NF_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (kFactors == Factors::bfloat16) {
    NF_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else if constexpr (kFactors == Factors::tf32) {
    NF_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else {
    multiply_add<true>(sums, a, b);
  }
#else
  if constexpr (kFactors == Factors::float16) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
          "{%0,%1,%2,%3};"
          : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
          : "r"(a.words[2 * half]), "r"(a.words[(2 * half) + 1]), "r"(b.words[half]));
    }
  } else {
    __trap();
  }
#endif
}

#undef NF_MMA

/// Adds several products. In float32 they are summed apart, since tensor cores truncate.
template <Factors kFactors, int kCount>
__device__ void add_products(float4& sums, const Factor<kFactors, 4> (&a)[kCount],
                             const Factor<kFactors, 2> (&b)[kCount]) {
  float4 part = kFactors == Factors::float32 ? float4{} : sums;
#pragma unroll
  for (int i = 0; i < kCount; ++i) add_product(part, a[i], b[i]);
  if constexpr (kFactors == Factors::float32) {
    sums += part;
  } else {
    sums = part;
  }
}

}  // namespace nearfield::gpu
