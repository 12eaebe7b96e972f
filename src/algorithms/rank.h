#pragma once

// Integers that are ordered as real numbers are, for sorting and for atomics.

#include <cmath>
#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield {

/// For anything but NaN. Both zeros have rank 0.
template <class T>
NF_INLINE int64_t rank_of(T value) {
  const auto magnitude = static_cast<int64_t>(bits_of(absolute(value)));
  return value < 0 ? -magnitude : magnitude;
}

template <class T>
NF_INLINE T with_rank(int64_t rank) {
  return rank < 0 ? -from_bits<T>(-rank) : from_bits<T>(rank);
}

}  // namespace nearfield
