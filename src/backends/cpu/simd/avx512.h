#pragma once

// The operations of baseline.h in AVX-512.

#include <immintrin.h>

#include <cstdint>

#include "algorithms/portable.h"
#include "backends/cpu/simd/vector.h"

#define NF_ISA avx512
#define NF_BEGIN_ISA \
  NF_PUSH_TARGET("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c,bmi,bmi2,popcnt")
#define NF_END_ISA NF_POP_TARGET

NF_BEGIN_ISA
namespace nearfield::cpu::avx512 {

inline constexpr int kVectorBytes = 64;
inline constexpr int kVectorRegisters = 32;

template <class T>
using Vec = VectorOf<T, kVectorBytes / sizeof(T)>;

NF_INLINE __m512 multiply_add(__m512 a, __m512 b, __m512 c) { return _mm512_fmadd_ps(a, b, c); }
NF_INLINE __m512d multiply_add(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }

// The unmasked forms trip -Wmaybe-uninitialized in g++ 12.
NF_INLINE __m512 square_root(__m512 values) { return _mm512_maskz_sqrt_ps(0xffff, values); }
NF_INLINE __m512d square_root(__m512d values) { return _mm512_maskz_sqrt_pd(0xff, values); }

NF_INLINE Vec<float> load_float16(const void* from) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(static_cast<const __m256i*>(from)));
}

NF_INLINE void store_float16(void* to, Vec<float> values) {
  _mm256_storeu_si256(static_cast<__m256i*>(to),
                      _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
}

template <class V>
NF_INLINE LaneMask mask_of(V holds) {
  const auto lanes = reinterpret_cast<__m512i>(holds);
  return sizeof(holds[0]) == 4 ? _mm512_movepi32_mask(lanes) : _mm512_movepi64_mask(lanes);
}

NF_INLINE LaneMask at_most(__m512 a, __m512 b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
NF_INLINE LaneMask at_most(__m512d a, __m512d b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }

NF_INLINE uint64_t nonzero_bytes(Vec<int8_t> bytes) {
  return _mm512_test_epi8_mask(reinterpret_cast<__m512i>(bytes), reinterpret_cast<__m512i>(bytes));
}

NF_INLINE int count_lanes(LaneMask mask) { return __builtin_popcount(mask); }

// Compressing straight to memory is microcoded on AMD's processors.
template <class T>
NF_INLINE void store_selected(T* to, Vec<T> values, LaneMask mask) {
  const auto lanes = reinterpret_cast<__m512i>(values);
  _mm512_storeu_si512(to, sizeof(T) == 4 ? _mm512_mask_compress_epi32(lanes, mask, lanes)
                                         : _mm512_mask_compress_epi64(lanes, mask, lanes));
}

template <class T>
NF_INLINE void store_first(T* to, Vec<T> values, int count) {
  const LaneMask words = _bzhi_u32(0xffff, count * sizeof(T) / 4);
  _mm512_mask_storeu_epi32(to, words, reinterpret_cast<__m512i>(values));
}

}  // namespace nearfield::cpu::avx512
NF_END_ISA
