#pragma once

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield::gpu {

/// The bits of a float32 that TF32 keeps. Tensor cores ignore the others.
inline constexpr uint32_t kTf32Bits = 0xffffe000U;

/// The nearest TF32 number. A NaN is left alone, because the carry would turn it into a zero.
__device__ inline uint32_t rounded_to_tf32(uint32_t bits) {
  constexpr uint32_t kHalfUlp = 0x1000U;
  return is_finite(__uint_as_float(bits)) ? (bits + kHalfUlp) & kTf32Bits : bits;
}

}  // namespace nearfield::gpu
