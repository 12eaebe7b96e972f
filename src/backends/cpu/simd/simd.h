#pragma once

// Vectors for the instruction set that the translation unit asks for. A kernel header includes all
// that it needs, and then puts its code between NF_BEGIN_ISA and NF_END_ISA, in namespace NF_ISA.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#ifdef NF_COMPILE_AVX512
#include "backends/cpu/simd/avx512.h"
#elif defined(NF_COMPILE_AVX2)
#include "backends/cpu/simd/avx2.h"
#else
#include "backends/cpu/simd/baseline.h"
#endif

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

static_assert(std::endian::native == std::endian::little, "lanes are split into their halves");

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount = kLanes<T>>
NF_INLINE VectorOf<T, kCount> load(const T* from) {
  VectorOf<T, kCount> values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

template <class V>
NF_INLINE void store(void* to, V values) {
  std::memcpy(to, &values, sizeof values);
}

template <class T>
NF_INLINE Vec<T> broadcast(T value) {
  return value - Vec<T>{};  // adding zero is not free, because of -0
}

/// 0, 1, 2, ...
template <class T>
NF_INLINE Vec<T> lane_numbers() {
  Vec<T> numbers{};
  NF_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = static_cast<T>(lane);
  return numbers;
}

template <class V>
NF_INLINE V lane_max(V a, V b) {
  return a > b ? a : b;
}

template <class T>
NF_INLINE Vec<T> magnitude(Vec<T> values) {
  using Int = LaneInt<T>;
  return reinterpret_cast<Vec<T>>(reinterpret_cast<Vec<Int>>(values) & kLargest<Int>);
}

/// Lane i is lane `kSource(i)` of `a` followed by `b`.
template <class T, auto kSource, int... kLane>
NF_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, std::integer_sequence<int, kLane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b,
                           Vec<LaneInt<T>>{std::integral_constant<int, kSource(kLane)>()()...});
#endif
}

template <int kFirst, int kCount, int kGroup>
constexpr int every_other_source(int lane) {
  const int source = (2 * (lane % kGroup)) + kFirst;
  return (lane / kGroup * kGroup) + (source % kGroup) + (source / kGroup * kCount);
}

/// Lanes kFirst, kFirst + 2, ... of `a` followed by `b`, within each group of lanes.
template <int kFirst, class T, int kGroup = kLanes<T>>
NF_INLINE Vec<T> every_other(Vec<T> a, Vec<T> b) {
  return shuffle<T, every_other_source<kFirst, kLanes<T>, kGroup>>(
      a, b, std::make_integer_sequence<int, kLanes<T>>{});
}

template <int kStep>
constexpr int partner_lane(int lane) {
  return lane ^ kStep;
}

template <class T, int kStep = kLanes<T> / 2>
NF_INLINE Vec<T> max_in_all_lanes(Vec<T> values) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<T>>{};
  values = lane_max(values, shuffle<T, partner_lane<kStep>>(values, values, kAll));
  if constexpr (kStep > 1) return max_in_all_lanes<T, kStep / 2>(values);
  return values;
}

template <class T, int kCount = kLanes<T>>
NF_INLINE T sum_of_lanes(VectorOf<T, kCount> values) {
  if constexpr (kCount <= 2) {
    return kCount == 1 ? values[0] : values[0] + values[kCount - 1];
  } else {
    std::array<VectorOf<T, kCount / 2>, 2> halves;
    std::memcpy(halves.data(), &values, sizeof values);
    return sum_of_lanes<T, kCount / 2>(halves[0] + halves[1]);
  }
}

/// Starts loading the cache lines of up to `limit` bytes of the array.
NF_INLINE void prefetch(const void* data, int64_t bytes, int64_t limit) {
  const auto* first = static_cast<const char*>(data);
  const int64_t size = smaller(bytes, limit);
  for (int64_t at = 0; at < size; at += kCacheLine) __builtin_prefetch(first + at);
  if (size > 0) __builtin_prefetch(first + size - 1);
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
