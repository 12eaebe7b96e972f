#pragma once

// The operations that each instruction set defines, for any processor: SSE2 on x86-64.

#include <cmath>
#include <cstdint>

#include "algorithms/half.h"
#include "algorithms/portable.h"
#include "backends/cpu/simd/vector.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define NF_ISA baseline
#define NF_BEGIN_ISA
#define NF_END_ISA

namespace nearfield::cpu::baseline {

inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorRegisters = 16;

template <class T>
using Vec = VectorOf<T, kVectorBytes / sizeof(T)>;

/// a * b + c, fused where that is an instruction.
template <class V>
NF_INLINE V multiply_add(V a, V b, V c) {
  return (a * b) + c;
}

template <class V>
NF_INLINE V square_root(V values) {
  for (size_t lane = 0; lane < sizeof(V) / sizeof(values[0]); ++lane) {
    values[lane] = std::sqrt(values[lane]);
  }
  return values;
}

NF_INLINE Vec<float> load_float16(const void* from) {
  Vec<float> values{};
  for (size_t lane = 0; lane < kVectorBytes / sizeof(float); ++lane) {
    values[lane] = static_cast<float>(static_cast<const Float16*>(from)[lane]);
  }
  return values;
}

NF_INLINE void store_float16(void* to, Vec<float> values) {
  for (size_t lane = 0; lane < kVectorBytes / sizeof(float); ++lane) {
    static_cast<Float16*>(to)[lane] = Float16(values[lane]);
  }
}

/// The negative lanes, such as those in which a comparison holds.
template <class V>
NF_INLINE LaneMask mask_of(V holds) {
#ifdef __SSE2__
  return sizeof(holds[0]) == 4 ? _mm_movemask_ps(reinterpret_cast<__m128>(holds))
                               : _mm_movemask_pd(reinterpret_cast<__m128d>(holds));
#else
  LaneMask mask = 0;
  for (size_t lane = 0; lane < sizeof(V) / sizeof(holds[0]); ++lane) {
    mask |= LaneMask{holds[lane] < 0} << lane;
  }
  return mask;
#endif
}

/// mask_of(a <= b), for floating-point lanes.
template <class V>
NF_INLINE LaneMask at_most(V a, V b) {
  return mask_of(a <= b);
}

/// A bit for each byte.
NF_INLINE uint64_t nonzero_bytes(Vec<int8_t> bytes) {
#ifdef __SSE2__
  return _mm_movemask_epi8(reinterpret_cast<__m128i>(bytes != 0));
#else
  uint64_t mask = 0;
  for (int lane = 0; lane < kVectorBytes; ++lane) mask |= uint64_t{bytes[lane] != 0} << lane;
  return mask;
#endif
}

NF_INLINE int count_lanes(LaneMask mask) {
  constexpr uint64_t kBitsPerNibble = 0x4332322132212110;
  return static_cast<int>((kBitsPerNibble >> (4 * mask)) & 7U);
}

/// Stores the lanes of the mask side by side. It may write as much as a whole vector.
template <class T>
NF_INLINE void store_selected(T* to, Vec<T> values, LaneMask mask) {
  NF_UNROLL
  for (size_t lane = 0; lane < kVectorBytes / sizeof(T); ++lane) {
    *to = values[lane];
    to += (mask >> lane) & 1U;
  }
}

/// Stores the first `count` lanes, and touches nothing after them.
template <class T>
NF_INLINE void store_first(T* to, Vec<T> values, int count) {
  constexpr int kCount = kVectorBytes / sizeof(T);
  NF_UNROLL
  for (int lane = 0; lane < kCount; ++lane) {
    if (lane < count) to[lane] = values[lane];
  }
}

}  // namespace nearfield::cpu::baseline
