#pragma once

// The operations of baseline.h in AVX2.

#include <immintrin.h>

#include <array>
#include <cstdint>

#include "algorithms/portable.h"
#include "backends/cpu/simd/vector.h"

#define NF_ISA avx2
#define NF_BEGIN_ISA NF_PUSH_TARGET("avx2,fma,f16c,bmi,bmi2,popcnt")
#define NF_END_ISA NF_POP_TARGET

namespace nearfield::cpu::avx2 {

/// For each mask, a byte for each 32-bit word of the lanes that it selects.
template <int kWordsPerLane>
inline constexpr auto kSelectedWords = [] {
  std::array<uint64_t, 1 << (8 / kWordsPerLane)> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    for (int word = 7; word >= 0; --word) {
      if (((mask >> (word / kWordsPerLane)) & 1U) != 0) table[mask] = (table[mask] << 8) | word;
    }
  }
  return table;
}();

NF_BEGIN_ISA

inline constexpr int kVectorBytes = 32;
inline constexpr int kVectorRegisters = 16;

template <class T>
using Vec = VectorOf<T, kVectorBytes / sizeof(T)>;

NF_INLINE __m256 multiply_add(__m256 a, __m256 b, __m256 c) { return _mm256_fmadd_ps(a, b, c); }
NF_INLINE __m256d multiply_add(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }

NF_INLINE __m256 square_root(__m256 values) { return _mm256_sqrt_ps(values); }
NF_INLINE __m256d square_root(__m256d values) { return _mm256_sqrt_pd(values); }

NF_INLINE Vec<float> load_float16(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(from)));
}

NF_INLINE void store_float16(void* to, Vec<float> values) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

template <class V>
NF_INLINE LaneMask mask_of(V holds) {
  return sizeof(holds[0]) == 4 ? _mm256_movemask_ps(reinterpret_cast<__m256>(holds))
                               : _mm256_movemask_pd(reinterpret_cast<__m256d>(holds));
}

template <class V>
NF_INLINE LaneMask at_most(V a, V b) {
  return mask_of(a <= b);
}

NF_INLINE uint64_t nonzero_bytes(Vec<int8_t> bytes) {
  return static_cast<uint32_t>(~_mm256_movemask_epi8(reinterpret_cast<__m256i>(bytes == 0)));
}

NF_INLINE int count_lanes(LaneMask mask) { return __builtin_popcount(mask); }

template <class T>
NF_INLINE void store_selected(T* to, Vec<T> values, LaneMask mask) {
  const auto* words = reinterpret_cast<const __m128i*>(&kSelectedWords<sizeof(T) / 4>[mask]);
  const __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(words));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm256_permutevar8x32_epi32(reinterpret_cast<__m256i>(values), order));
}

template <class T>
NF_INLINE void store_first(T* to, Vec<T> values, int count) {
  const Vec<int32_t> words{0, 1, 2, 3, 4, 5, 6, 7};
  const Vec<int32_t> wanted = words < count * static_cast<int>(sizeof(T) / 4);
  _mm256_maskstore_epi32(reinterpret_cast<int*>(to), reinterpret_cast<__m256i>(wanted),
                         reinterpret_cast<__m256i>(values));
}

NF_END_ISA

}  // namespace nearfield::cpu::avx2
