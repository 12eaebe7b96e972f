#pragma once

// Rows of any floating-point type, to and from the type of the sums.

#include <cstdint>
#include <type_traits>

#include "algorithms/voxel_conv/operands.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA::sparse {

using voxel::SumOf;

template <class Sum>
constexpr int64_t whole_vectors(int64_t count) {
  return ceil_div(count, kLanes<Sum>) * kLanes<Sum>;
}

template <class T>
NF_INLINE Vec<SumOf<T>> load_sums(const T* from) {
  if constexpr (std::is_same_v<T, Float16>) {
    return load_float16(from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = load<uint16_t, kLanes<float>>(&from->bits);
    return reinterpret_cast<Vec<float>>(__builtin_convertvector(bits, Vec<uint32_t>) << 16);
  } else {
    return load(from);
  }
}

/// Zeros fill the last vector.
template <class T>
NF_INLINE void widen_row(const T* from, int64_t count, SumOf<T>* to) {
  using Sum = SumOf<T>;
  int64_t at = 0;
  for (; at + kLanes<Sum> <= count; at += kLanes<Sum>) store(to + at, load_sums(from + at));
  if (at == count) return;
  store(to + at, Vec<Sum>{});
  for (; at < count; ++at) to[at] = static_cast<Sum>(from[at]);
}

template <class T>
NF_INLINE void narrow_row(const SumOf<T>* from, int64_t count, T* to) {
  int64_t at = 0;
  if constexpr (std::is_same_v<T, Float16>) {
    for (; at + kLanes<float> <= count; at += kLanes<float>)
      store_float16(to + at, load(from + at));
  }
  for (; at < count; ++at) to[at] = static_cast<T>(from[at]);
}

}  // namespace nearfield::cpu::NF_ISA::sparse
NF_END_ISA
