#pragma once

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield {

NF_INLINE int count_bits(uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return __builtin_popcountll(word);
#endif
}

/// Clears the lowest bit of a word that has one, and returns its number.
NF_INLINE int pop_bit(uint64_t& word) {
#ifdef __CUDA_ARCH__
  const int bit = __ffsll(static_cast<long long>(word)) - 1;
#else
  const int bit = __builtin_ctzll(word);
#endif
  word &= word - 1;
  return bit;
}

/// Puts a zero above each of 32 bits.
NF_INLINE uint64_t spread_32_bits(uint64_t bits) {
  bits = (bits | (bits << 16)) & 0x0000ffff0000ffffU;
  bits = (bits | (bits << 8)) & 0x00ff00ff00ff00ffU;
  bits = (bits | (bits << 4)) & 0x0f0f0f0f0f0f0f0fU;
  bits = (bits | (bits << 2)) & 0x3333333333333333U;
  return (bits | (bits << 1)) & 0x5555555555555555U;
}

/// Puts two zeros above each of the low 10 bits.
NF_INLINE uint32_t spread_10_bits(uint32_t bits) {
  bits = (bits | (bits << 16)) & 0x030000ffU;
  bits = (bits | (bits << 8)) & 0x0300f00fU;
  bits = (bits | (bits << 4)) & 0x030c30c3U;
  return (bits | (bits << 2)) & 0x09249249U;
}

/// Puts two zeros above each of the low 21 bits.
NF_INLINE uint64_t spread_21_bits(uint64_t bits) {
  bits = (bits | (bits << 32)) & 0x001f00000000ffffU;
  bits = (bits | (bits << 16)) & 0x001f0000ff0000ffU;
  bits = (bits | (bits << 8)) & 0x100f00f00f00f00fU;
  bits = (bits | (bits << 4)) & 0x10c30c30c30c30c3U;
  return (bits | (bits << 2)) & 0x1249249249249249U;
}

}  // namespace nearfield
