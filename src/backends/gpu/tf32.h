#pragma once

#include <cstdint>

#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// The bits of a float32 that TF32 keeps. Tensor cores ignore the others.
inline constexpr uint32_t kTf32Bits = 0xffffe000U;

/// The nearest TF32 number. A NaN is left alone, because the carry would turn it into a zero.
NF_DEVICE inline uint32_t rounded_to_tf32(uint32_t bits) {
  constexpr uint32_t kHalfUlp = 0x1000U;
  return is_finite(bits_as<float>(bits)) ? (bits + kHalfUlp) & kTf32Bits : bits;
}

}  // namespace nearfield::gpu
