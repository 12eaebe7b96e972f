#pragma once

// The two 16-bit floats as storage types. Narrowing rounds to nearest, ties to even.

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield {

struct Float16 {
  uint16_t bits;

  NF_INLINE explicit Float16(float value) : bits(narrow(value)) {}

  NF_INLINE explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    auto value = bits_as<float>((magnitude << 13) + ((127U - 15U) << 23));
    if (magnitude < 0x400U) value = static_cast<float>(magnitude) * 0x1p-24F;
    if (magnitude >= 0x7c00U) value = bits_as<float>((magnitude << 13) | 0x7f800000U);
    return (bits & 0x8000U) != 0 ? -value : value;
  }

 private:
  NF_INLINE static uint16_t narrow(float value) {
    const uint32_t sign = (bits_as<uint32_t>(value) >> 16) & 0x8000U;
    const float size = absolute(value);
    const auto word = bits_as<uint32_t>(size);
    uint32_t magnitude = 0x7e00U;
    if (size < 0x1p-14F) {
      // Floats from 0.5 on are spaced like subnormal halves, so the sum does the rounding.
      magnitude = bits_as<uint32_t>(size + 0.5F) - bits_as<uint32_t>(0.5F);
    } else if (size <= kInfinity<float>) {
      const uint32_t rounded = (word + 0xfffU + ((word >> 13) & 1U)) >> 13;
      magnitude = smaller(rounded - ((127U - 15U) << 10), 0x7c00U);
    }
    return static_cast<uint16_t>(sign | magnitude);
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  NF_INLINE explicit BFloat16(float value) : bits(narrow(value)) {}

  NF_INLINE explicit operator float() const { return bits_as<float>(uint32_t{bits} << 16); }

 private:
  NF_INLINE static uint16_t narrow(float value) {
    const auto word = bits_as<uint32_t>(value);
    if (!(absolute(value) <= kInfinity<float>)) return 0x7fc0U;
    return static_cast<uint16_t>((word + 0x7fffU + ((word >> 16) & 1U)) >> 16);
  }
};

}  // namespace nearfield
