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

}  // namespace nearfield
