#pragma once

// The adjacent channels of a row that one work item takes, and the numbers in them.

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <numbers>
#include <type_traits>

#include "algorithms/half.h"
#include "algorithms/portable.h"

namespace nearfield::segment {

/// Whether the executor has a few threads that each loop over vectors, and not thousands.
template <class Exec>
inline constexpr bool kHasFewThreads = Exec::kSerialItems > 64;

/// For many threads: `kWidth` aligned channels, which are one load.
template <int kWidth_, int kBatch_>
struct HeldStrip {
  static constexpr int kWidth = kWidth_;
  /// The rows that are asked for before the first is used. Memory is only kept busy with several.
  static constexpr int kBatch = kBatch_;

  template <class T>
  struct alignas(std::min<size_t>(16, kWidth * sizeof(T))) Row {
    using Bits = std::conditional_t<std::is_class_v<T>, uint16_t, T>;

    std::array<Bits, kWidth> bits;

    NF_INLINE T operator[](int lane) const { return bits_as<T>(bits[lane]); }
  };

  template <class T>
  NF_INLINE static Row<T> read(const T* from) {
    return *reinterpret_cast<const Row<T>*>(from);
  }

  template <class Visit>
  NF_INLINE static void each(int /*count*/, Visit visit) {
    NF_UNROLL_ON_DEVICES
    for (int lane = 0; lane < kWidth; ++lane) visit(lane);
  }

  template <class T, class Value>
  NF_INLINE static void write(T* to, int count, Value value) {
    Row<T> row;
    each(count, [&](int lane) { row.bits[lane] = bits_as<typename Row<T>::Bits>(value(lane)); });
#ifdef __CUDA_ARCH__
    // In some loops the compiler would store lane by lane.
    if constexpr (kWidth > 1) {
      using Word = std::conditional_t<sizeof row == 8, uint2, uint4>;
      const auto words = bits_as<std::array<Word, sizeof row / sizeof(Word)>>(row);
      for (size_t i = 0; i < words.size(); ++i) __stwb(reinterpret_cast<Word*>(to) + i, words[i]);
      return;
    }
#endif
    *reinterpret_cast<Row<T>*>(to) = row;
  }

  NF_INLINE static void announce(const void* /*row*/, int64_t /*bytes*/) {}
};

/// For few threads: up to `kWidth` channels, in loops that the compiler turns into vectors.
template <int kWidth_>
struct LoopedStrip {
  static constexpr int kWidth = kWidth_;
  static constexpr int kBatch = 1;

  template <class T>
  using Row = const T*;

  template <class T>
  NF_INLINE static Row<T> read(const T* from) {
    return from;
  }

  template <class Visit>
  NF_INLINE static void each(int count, Visit visit) {
    if constexpr (kWidth == 1) {
      visit(0);
    } else {
      for (int lane = 0; lane < count; ++lane) visit(lane);
    }
  }

  template <class T, class Value>
  NF_INLINE static void write(T* __restrict to, int count, Value value) {
    each(count, [&](int lane) { to[lane] = value(lane); });
  }

  /// Starts to load a row that will be read soon.
  NF_INLINE static void announce(const void* row, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(static_cast<const char*>(row) + at);
  }
};

/// Calls `work` with the kind of strip that suits rows of `T` in these arrays, which may be null.
template <class T, class Exec, class Work>
void with_strip(int64_t channels, std::initializer_list<const void*> arrays, Work work) {
  if constexpr (kHasFewThreads<Exec>) {
    // The state of 256 channels stays in the first-level cache, and most rows are then read whole.
    channels == 1 ? work(LoopedStrip<1>{}) : work(LoopedStrip<256>{});
  } else {
    // With wider strips a warp has more segments, and most of its lanes wait for the longest.
    constexpr int kWidth = 4;
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<uintptr_t>(data) % 16 == 0;
    };
    if constexpr (!std::is_integral_v<T> && sizeof(T) <= 4) {
      if (channels % kWidth == 0 && std::ranges::all_of(arrays, is_aligned))
        return work(HeldStrip<kWidth, 16 / sizeof(T)>{});
    }
    work(HeldStrip<1, 8>{});
  }
}

/// Calls `work` with a null pointer to the elements of a floating-point dtype.
template <class Work>
void with_real_type(DType dtype, Work work) {
  if (dtype == float16) return work(static_cast<Float16*>(nullptr));
  if (dtype == bfloat16) return work(static_cast<BFloat16*>(nullptr));
  dtype == float32 ? work(static_cast<float*>(nullptr)) : work(static_cast<double*>(nullptr));
}

/// The type that values are computed in.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t,
                                std::conditional_t<std::is_class_v<T>, float, T>>;

// CUDA converts 16-bit floats in one instruction, without which it could not keep up with memory.

template <class T>
NF_INLINE Wide<T> widened(T value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  }
#endif
  return static_cast<Wide<T>>(value);
}

template <class T>
NF_INLINE T narrowed(Wide<T> value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits_as<T>(bits);
  }
#endif
  return static_cast<T>(value);
}

/// e^x for x <= 0, or NaN. The host's library would keep a loop from becoming vectors.
template <class Real>
NF_INLINE Real decay(Real x) {
#if !defined(__CUDA_ARCH__) && !defined(__SYCL_DEVICE_ONLY__)
  if constexpr (std::is_same_v<Real, float>) {
    constexpr float kWhole = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
    const float shifted = (x * std::numbers::log2e_v<float>)+kWhole;
    const float power = shifted - kWhole;
    // The first part of ln 2 has so few bits that its product is exact.
    // NOLINTNEXTLINE(modernize-use-std-numbers)
    const float rest = (x - (power * 0.693359375F)) + (power * 2.12194440e-4F);
    float series = 1.0F / 5040;
    for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
      series = (series * rest) + term;
    }
    const auto scale = bits_as<float>((bits_as<uint32_t>(shifted) + 127U) << 23);
    const uint32_t kept = x < -87.0F ? 0U : ~0U;  // the normal range
    return bits_as<float>(bits_as<uint32_t>(series * scale) & kept);
  }
#endif
  return std::exp(x);
}

}  // namespace nearfield::segment
